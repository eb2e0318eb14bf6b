#pragma once

#include <cub/device/emulated_call.cuh>
#include <optional>

namespace cub {

struct DeviceScan {
  /// Folds stretches of random lengths first, which only an associative `join` survives.
  template <class Input, class Output, class Join>
  // NOLINTNEXTLINE(readability-identifier-naming)
  static cudaError_t InclusiveScan(void* storage, size_t& bytes, Input input, Output output, Join join, int64_t count,
                                   cudaStream_t stream) {
    return emulate_call("cub::DeviceScan::InclusiveScan", storage, bytes, stream, [=] {
      std::optional<decltype(input[0])> before;
      std::optional<decltype(input[0])> stretch;
      for (int64_t i = 0; i < count; ++i) {
        stretch = stretch ? join(*stretch, input[i]) : input[i];
        const auto all = before ? join(*before, *stretch) : *stretch;
        output(i, all);
        if (ebb::emulation::dice()() % 16 != 0) continue;
        before = all;
        stretch.reset();
      }
    });
  }
};

}  // namespace cub
