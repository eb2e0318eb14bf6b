// Linking alone has to bring the backend in.

#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/print.hpp>
#include <iostream>

int main() try {
  std::cout << ebb::ones({1}, {.device = ebb::Device::opencl}) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 0;
}
