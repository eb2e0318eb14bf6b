#include <ebb/nn/skip_init.hpp>
#include <ebb/tensor/core/meta_tensors.hpp>
#include <utility>

namespace ebb::detail {

SkippedDraws::SkippedDraws() : was_skipping_(std::exchange(skips_draws(), true)) {}
SkippedDraws::~SkippedDraws() { skips_draws() = was_skipping_; }

}  // namespace ebb::detail
