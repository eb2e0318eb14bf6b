#include <ebb/datasets/hdf5.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

// tests/formats checks these against h5py.
TEST(Hdf5, KeepsBf16AndSurvivesAFailedSave) {
  const TemporaryFolder folder;
  const auto path = folder.path() / "a.h5";
  const Tensor values = tensor({{1.5F, -3e38F}, {0.F, 7.F}}, {DType::bf16}).transpose(0, 1);
  datasets::save_hdf5(path, {{"a/b", values}});
  EXPECT_REFUSED(datasets::save_hdf5(path, {{"a", values}, {"a/b", values}}), "dataset \"a/b\"");
  {
    const FullDisk full(5000);
    EXPECT_REFUSED(datasets::save_hdf5(path, {{"a", ones({9999})}}), "too large");
  }
  EXPECT_MATCHES(datasets::load_hdf5_dataset(path, "/a/b"), values);
  EXPECT_REFUSED(datasets::load_hdf5_dataset(path, "c"), "dataset \"c\"");
  EXPECT_REFUSED(datasets::load_hdf5(folder.write("b.h5", "text")), "signature");
}

}  // namespace
}  // namespace ebb::test
