// One process returns while the other waits for it.

#include <ebb/nn/distributed.hpp>
#include <iostream>

int main() try {
  const ebb::distributed::World world;
  if (world.rank() == 0) world.barrier();
  return 0;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
