#include <ebb/tensor/opencl/backend.hpp>
#include <fstream>

#include "gpu/compare.hpp"
#include "opencl/spy.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

namespace fs = std::filesystem;

/// It fills a long tensor, on a backend of its own.
bool a_new_start_compiles() {
  using namespace detail;
  const int before = spy().calls["clCreateProgramWithSource"];
  detail::opencl::OpenclBackend fresh(detail::opencl::device_at(gpu().index()));
  {
    Workspace workspace(fresh);
    const Array result = reserve_array(workspace, DType::i32, {100'000}, {0});
    fresh.run({Fill{7}, {{}, {&result}}}, workspace);
    int32_t last = 0;
    fresh.read(&last, result.address_at(99'999), sizeof(last));
    EXPECT_EQ(last, 7);
  }
  fresh.if_in_use(std::mem_fn(&BlockCache::empty_cache));
  return spy().calls["clCreateProgramWithSource"] > before;
}

TEST(KernelCache, SparesASecondStartTheCompilerAndSurvivesDamage) {
  const TemporaryFolder folder;
  opencl::set_kernel_cache(folder.path() / "kernels");
  EXPECT_TRUE(a_new_start_compiles());
  EXPECT_FALSE(a_new_start_compiles());

  const fs::path file = *fs::directory_iterator(folder.path() / "kernels");
  const std::string whole = read_file(file);
  std::string flipped = whole;
  flipped[whole.size() - 100] ^= 1;
  for (const std::string& damaged : {whole.substr(0, whole.size() - 1), flipped, std::string(), "x" + whole}) {
    std::ofstream(file, std::ios::binary) << damaged;
    EXPECT_TRUE(a_new_start_compiles());
    EXPECT_FALSE(a_new_start_compiles());
  }

  opencl::set_kernel_cache(file / "under_a_file");
  EXPECT_TRUE(a_new_start_compiles());
  opencl::set_kernel_cache({});
  EXPECT_TRUE(a_new_start_compiles());
}

TEST(KernelCache, AKernelThatDoesNotCompileIsAnErrorWithTheDriversLog) {
  spy().dropped_line = "const Index i = POSITION;";
  EXPECT_REFUSED(a_new_start_compiles(), "the driver cannot compile the kernel chain:\n");
  spy().dropped_line.clear();
}

}  // namespace
}  // namespace ebb::test
