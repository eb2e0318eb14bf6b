#include <ebb/tensor/npy.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/safetensors.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

// tests/formats checks these against NumPy itself.
class Npy : public testing::Test {
 protected:
  std::filesystem::path file_with(const std::string& header, const std::string& elements) const {
    return folder.write("a.npy",
                        std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header + elements);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "file";
};

TEST_F(Npy, ColumnMajorElementsKeepTheirPlaces) {
  EXPECT_MATCHES(load_npy(file_with("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }", "\1\4\2\5\3\6")),
                 tensor({{1, 2, 3}, {4, 5, 6}}, {DType::u8}));
  EXPECT_MATCHES(load_npy(file_with(R"({"shape":(2L,),"fortran_order":False,"descr":"b1"})", {7, 0})),
                 tensor({true, false}));
}

TEST_F(Npy, DeclaredSizesAreCheckedFirst) {
  const auto with_shape = [&](const std::string& shape) {
    return file_with("{'descr': '<i2', 'fortran_order': False, 'shape': " + shape + "}", "abcd");
  };
  EXPECT_REFUSED(load_npy(with_shape("(99999999999,)")), "truncated");
  EXPECT_REFUSED(load_npy(with_shape("(1,)")), "goes on past");
  EXPECT_REFUSED(load_npy(with_shape("(-2, -1)")), "negative");
  EXPECT_REFUSED(load_npy(with_shape("(1,1,1,1,1,1,1,1,2)")), "more than 8 dimensions");
  EXPECT_REFUSED(load_npy(with_shape("(2,)"), {.max_bytes = 7}), "takes 8 bytes, and max_bytes is 7");
  EXPECT_REFUSED(load_npy(with_shape("[2]")), "damaged");
}

TEST_F(Npy, LargeViewsAreWrittenInPieces) {
  const Tensor view = rand({1'100'000, 2}).transpose(0, 1);
  save_npy(path, view);
  EXPECT_TRUE(load_npy(path).to_vector<float>() == view.to_vector<float>());
}

TEST_F(Npy, TheLimitIsForAllTensorsOfAFile) {
  const std::map<std::string, Tensor> two{{"a", zeros({1000})}, {"b", zeros({1000})}};
  save_npz(path, two, {.compressed = true});
  EXPECT_EQ(load_npz(path, {8000}).size(), 2);
  EXPECT_REFUSED(load_npz(path, {7999}), "array \"b\": f32[1000] takes 4000 bytes on top of 4000");
  EXPECT_REFUSED(load_npy(path), "load_npz");
  save_safetensors(path, two);
  EXPECT_REFUSED(load_safetensors(path, {7999}), "max_bytes is 7999");
}

TEST_F(Npy, ADamagedArchiveIsRefused) {
  save_npz(path, {{"a", ones({1000})}});
  std::string bytes = read_file(path);
  EXPECT_REFUSED(load_npz(folder.write("short", bytes.substr(0, 3000))), "truncated");
  bytes[2000] ^= 1;
  EXPECT_REFUSED(load_npz(folder.write("flipped", bytes)), "checksum");
}

TEST_F(Npy, AFailedSaveLeavesTheOldFile) {
  save_npy(path, tensor(1));
  EXPECT_REFUSED(save_npz(path, {{"a", ones({1})}, {"b", ones({1}, {DType::bf16})}}), "NumPy has no bf16");
  {
    const FullDisk full(5000);
    EXPECT_REFUSED(save_npy(path, ones({99'999})), "too large");
    EXPECT_REFUSED(save_npz(path, {{"a", ones({99'999})}}), "too large");
  }
  EXPECT_MATCHES(load_npy(path), tensor(1));
  EXPECT_EQ(count_entries(folder.path()), 1);
}

}  // namespace
}  // namespace ebb::test
