#pragma once

#include <type_traits>

namespace ebb::detail {

/// While one lives, this thread's random draws give tensors on Device::meta, and leave the random stream alone.
class SkippedDraws {
 public:
  [[nodiscard]] SkippedDraws();
  ~SkippedDraws();
  SkippedDraws(const SkippedDraws&) = delete;
  SkippedDraws& operator=(const SkippedDraws&) = delete;

 private:
  bool was_skipping_;
};

}  // namespace ebb::detail

namespace ebb::nn {

/// Returns `make()`, which builds a module, without drawing its first weights. Whatever would have been random is on
/// Device::meta, where it takes no memory, until load_state_dict() gives it values. Reading it before that throws.
template <class Make>
[[nodiscard]] std::invoke_result_t<const Make&> skip_init(const Make& make) {
  const detail::SkippedDraws skipped;
  return make();
}

}  // namespace ebb::nn
