#include <zlib.h>
#include <ebb/datasets/idx.hpp>
#include <ebb/datasets/mnist.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

using namespace std::string_literals;
using datasets::load_idx;

class Idx : public testing::Test {
 protected:
  Tensor load(const std::string& bytes, const LoadOptions& options = {}) const {
    return load_idx(folder.write("file", bytes), options);
  }

  std::string gzipped(const std::string& bytes) const {
    const std::filesystem::path path = folder.path() / "scratch.gz";
    gzFile file = gzopen(path.c_str(), "wb");
    gzfwrite(bytes.data(), 1, bytes.size(), file);
    gzclose(file);
    return read_file(path);
  }

  void write_mnist(const std::string& subfolder, const std::function<std::string(std::string)>& rename,
                   bool packs = false) const {
    for (const std::string split : {"train", "t10k"}) {
      for (const auto& [name, bytes] :
           {std::pair("-images-idx3-ubyte", idx_file(8, {2, 1, 2}, "\x00\x33\xff\x00"s)),
            std::pair("-labels-idx1-ubyte", idx_file(8, {2}, split == "train" ? "\7\3" : "\1\2"))}) {
        folder.write(subfolder + "/" + rename(split + name), packs ? gzipped(bytes) : bytes);
      }
    }
  }

  TemporaryFolder folder;
};

TEST_F(Idx, PixelsAreUnsignedGzippedOrNot) {
  const std::string bytes = idx_file(8, {2, 2}, "\x00\x7f\x80\xfe"s);
  EXPECT_MATCHES(load(bytes), tensor({{0, 127}, {128, 254}}, {DType::u8}));
  EXPECT_MATCHES(load(gzipped(bytes)), load(bytes));
}

TEST_F(Idx, EveryElementTypeIsBigEndian) {
  EXPECT_MATCHES(load(idx_file(0x09, {1}, "\xfe")), tensor<int8_t>({-2}));
  EXPECT_MATCHES(load(idx_file(0x0B, {2}, "\x01\x02\xff\xfe")), tensor({258, -2}));
  EXPECT_MATCHES(load(idx_file(0x0C, {}, "\x00\x01\x00\x02"s)), tensor(65538));
  EXPECT_MATCHES(load(idx_file(0x0D, {1}, "\x3f\xc0\x00\x00"s)), tensor({1.5F}));
  EXPECT_MATCHES(load(idx_file(0x0E, {1}, "\xc0\x04\0\0\0\0\0\0"s)), tensor({-2.5}));
  EXPECT_EQ(load(idx_file(8, {0, 28}, "")).shape(), (Shape{0, 28}));
}

TEST_F(Idx, EveryTruncationIsRefused) {
  const std::string plain = idx_file(8, {2, 3}, "abcdef");
  for (const std::string& whole : {plain, gzipped(plain)}) {
    for (size_t size = 0; size < whole.size(); ++size) EXPECT_REFUSED(load(whole.substr(0, size)), "truncated") << size;
  }
}

TEST_F(Idx, DamageIsNamed) {
  std::string packed = gzipped(idx_file(8, {3}, "abc"));
  packed[packed.size() - 5] ^= 1;
  EXPECT_REFUSED(load(packed), "damaged");
  EXPECT_REFUSED(load(idx_file(8, {2}, "abc")), "goes on past");
  EXPECT_REFUSED(load("<html>Not Found</html>"), "not an IDX file");
  EXPECT_REFUSED(load(idx_file(7, {1}, "a")), "no element type 7");
  EXPECT_REFUSED(load("\0\0\x08\x09"s), "9 dimensions");
  EXPECT_REFUSED(load_idx(folder.path() / "absent"), "absent: No such file");
}

TEST_F(Idx, DeclaredSizesAreCheckedBeforeAllocating) {
  EXPECT_REFUSED(load(gzipped(idx_file(8, {1 << 30, 1 << 20}, "a"))), "cannot hold");
  EXPECT_REFUSED(load(idx_file(8, {1 << 30, 1 << 30, 1 << 30}, "a")), "too large");
  EXPECT_REFUSED(load(idx_file(8, {3}, "abc"), {.max_bytes = 2}), "takes 3 bytes, and max_bytes is 2");
}

TEST_F(Idx, MnistIsFoundHoweverItWasSaved) {
  const auto same = [](const std::string& name) { return name; };
  write_mnist("plain", same);
  write_mnist("packed", [](const std::string& name) { return name + ".gz"; }, true);
  write_mnist("both", same);
  write_mnist("both", [](const std::string& name) { return name + ".gz"; }, true);
  write_mnist("torchvision/MNIST/raw", same);
  write_mnist("dotted", [](std::string name) { return name.replace(name.find("-idx"), 4, ".IDX"); });
  write_mnist("nested", [](const std::string& name) { return name + "/" + name; });
  for (const char* name : {"plain", "packed", "both", "torchvision", "dotted", "nested"}) {
    const auto [train, test, classes] = datasets::mnist(folder.path() / name);
    EXPECT_MATCHES(train.transform(train.inputs), tensor({0.F, 0.2F, 1.F, 0.F}).reshape({2, 1, 1, 2})) << name;
    EXPECT_MATCHES(train.targets, tensor<int64_t>({7, 3}));
    EXPECT_MATCHES(test.targets, tensor<int64_t>({1, 2}));
  }
  EXPECT_REFUSED(datasets::mnist(folder.path()), "name one of them");
}

TEST_F(Idx, MnistNamesWhatIsMissingOrWrong) {
  EXPECT_REFUSED(datasets::mnist(folder.path() / "absent"), "absent: No such file");
  EXPECT_REFUSED(datasets::fashion_mnist(folder.path()), "found neither train-images-idx3-ubyte nor");
  write_mnist(".", [](const std::string& name) { return name; });
  folder.write("t10k-labels-idx1-ubyte", idx_file(8, {3}, "abc"));
  EXPECT_REFUSED(datasets::mnist(folder.path()), "the 2 t10k images need one integer label each, got u8[3]");
}

}  // namespace
}  // namespace ebb::test
