// Linking alone has to bring the backend in.

#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/print.hpp>
#include <ebb/tensor/random.hpp>
#include <iostream>

int main() try {
  std::cout << ebb::ones({1}, {.device = ebb::Device::opencl}) << '\n';
  // The program must end well while the driver still compiles the kernels for this.
  static const ebb::Tensor unread = ebb::rand({10'000}, {.device = ebb::Device::opencl}).fill_(2);
  return 0;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 0;
}
