// With NVIDIA's real libraries, and no GPU to be seen.

#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(NoGpu, TheCpuIsTheDefaultAndTheGpuIsRefusedWithAReason) {
  ASSERT_EQ(cuda::device_count(), 0) << "run it through ctest, which hides the GPUs";
  EXPECT_FALSE(cuda::is_available());
  EXPECT_EQ(default_device(), Device::cpu);
  EXPECT_EQ(cuda::memory_stats().reserved_bytes, 0);
  empty_cache();

  nn::Linear layer(2, 2);
  EXPECT_REFUSED(layer.to(Device::cuda), "cuda: there is no GPU to use: ");
  EXPECT_EQ(layer(ones({2})).device(), Device::cpu);
  EXPECT_REFUSED(cuda::set_device(0), "set_device: there is no GPU to use");
  cuda::synchronize();
  EXPECT_REFUSED(cuda::current_stream(), "there is no GPU to use");
}

}  // namespace
}  // namespace ebb::test
