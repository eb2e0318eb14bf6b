// Runs under mpirun. Each process makes the same calls, so none may leave a test early.
// The tests use the default device, which is the GPU in the programs that link ebb::cuda or its emulation.

#include <gtest/gtest.h>

#include <ebb/tensor/cuda.hpp>
#include <iostream>
#include <string_view>

#include "distributed/world.hpp"

const ebb::distributed::World& ebb::test::world() {
  static const distributed::World instance;
  return instance;
}

/// With `--gpus`, each process takes a GPU of its own.
int main(int argc, char** argv) try {
  testing::InitGoogleTest(&argc, argv);
  const ebb::distributed::World& world = ebb::test::world();
  if (argc == 2 && std::string_view(argv[1]) == "--gpus") {
    if (ebb::cuda::device_count() < world.size()) {
      std::cout << "skipped: it needs a GPU for each process\n";
      return 0;
    }
    ebb::cuda::set_device(world.local_rank());
  }
  return RUN_ALL_TESTS();
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
