#pragma once

#include "cuda/compare.hpp"
#include "gpu/convolutions.hpp"

namespace ebb::test {

/// The backend remembers algorithms by shape, so each test needs a seed of its own. cuDNN must take them all, or none.
inline void expect_convolutions_as_on_cpu(int trials, uint32_t seed, bool is_by_cudnn = true) {
  const cuda::FastPathStats before = cuda::fast_path_stats(cuda::FastPath::convolutions);
  expect_any_convolutions_as_on_cpu(trials, seed);
  const cuda::FastPathStats after = cuda::fast_path_stats(cuda::FastPath::convolutions);
  EXPECT_EQ(after.taken - before.taken, is_by_cudnn ? 3 * trials : 0);
  EXPECT_EQ(after.declined - before.declined, is_by_cudnn ? 0 : 3 * trials) << "passes took the slow kernel";
}

}  // namespace ebb::test
