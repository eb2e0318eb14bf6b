#pragma once

// What the machine has. Asking sets nothing up on a GPU.

#include <optional>
#include <string>

namespace ebb::detail::cuda {

struct Gpus {
  int count = 0;
  std::string why_none{};
};

const Gpus& gpus();

/// Why Ebb cannot use GPU `index`, if it cannot.
std::optional<std::string> objection_to(int index);
void check_usable(std::string_view op, int index);

std::string name_of_gpu(int index);

/// What kernels are planned by.
struct GpuLimits {
  int multiprocessors;
  int shared_bytes;  // that one block may ask for
  bool has_cooperative_launch;
};

GpuLimits limits_of(int index);

}  // namespace ebb::detail::cuda
