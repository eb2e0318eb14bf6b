#include <gtest/gtest.h>

#include <ebb/tensor/cuda.hpp>
#include <ebb/tensor/error.hpp>
#include <iostream>
#include <string_view>

/// `--uncached` turns the memory cache off, and `--cached` is the default.
int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  testing::InitGoogleTest(&argc, argv);
  try {
    const std::string name = ebb::cuda::get_device_name();
    std::cout << "GPU: " << name << '\n';
    if (argc == 2 && std::string_view(argv[1]) == "--uncached") ebb::cuda::set_memory_caching(false);
  } catch (const ebb::Error& error) {
    const bool skips = ebb::cuda::device_count() == 0;
    std::cout << (skips ? "skipped: " : "error: ") << error.what() << '\n';
    return skips ? kSkipped : 1;
  }
  return RUN_ALL_TESTS();
}
