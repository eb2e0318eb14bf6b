#include <ebb/ebb.hpp>
#include <set>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

using namespace datasets;

TEST(Images, FoldersGiveAClassForEachSubfolder) {
  const TemporaryFolder folder;
  const auto put = [&](const std::string& name, int channels) {
    folder.write(name, encode_image(ones({channels, 2, 3}), "png"));
  };
  put("all/dog/b.PNG", 1);
  put("all/dog/more/a.jpg", 4);
  put("all/cat/a.png", 3);
  put("only/dog/a.png", 3);
  for (const char* litter : {"all/cat/._a.png", "all/cat/Thumbs.db", "all/.git/x", "all/notes.txt"})
    folder.write(litter, "x");
  const ImageFolder all(folder.path() / "all");
  EXPECT_EQ(all.classes(), (std::vector<std::string>{"cat", "dog"}));
  const auto [x, y] = *Loader(all, {.batch_size = 9}).begin();
  EXPECT_MATCHES(x, full({3, 3, 2, 3}, 255, {DType::u8}));
  EXPECT_MATCHES(y, tensor({0, 1, 1}, {DType::i64}));
  EXPECT_EQ(ImageFolder(folder.path() / "only", {.classes = all.classes()}).labels(), std::vector<int64_t>{1});
  EXPECT_REFUSED(ImageFolder(folder.path() / "only", {.classes = {"cat"}}), "\"dog\" is not one of the given classes");
  EXPECT_REFUSED(ImageFolder(folder.path() / "all/cat"), "expected a subfolder");
}

TEST(Images, AFolderNamesAllItsUnreadableFilesAtOnce) {
  const TemporaryFolder folder;
  const std::string whole = encode_image(rand({3, 40, 50}), "jpg");
  folder.write("cat/cut.jpg", whole.substr(0, whole.size() / 2));
  folder.write("cat/fine.jpg", whole);
  folder.write("dog/fine.jpg", whole);
  folder.write("dog/phone.heic", std::string("\0\0\0\x18", 4) + "ftypheic");
  for (const char* part :
       {"2 of 4 pictures", "cut.jpg: the file is truncated", "phone.heic: not a picture that Ebb reads, but a HEIC"})
    EXPECT_REFUSED(ImageFolder(folder.path()), part);
  const ImageFolder rest(folder.path(), {.skip_unreadable = true});
  EXPECT_EQ(rest.labels(), (std::vector<int64_t>{0, 1}));
  EXPECT_EQ(rest.files().at(1), folder.path() / "dog/fine.jpg");
  EXPECT_EQ(rest.skipped().at(0).path, folder.path() / "cat/cut.jpg");
  EXPECT_REFUSED(ImageFolder(folder.path(), {.check = false}).get(0), "truncated");
  folder.write("dog/fine.jpg", "");
  EXPECT_REFUSED(ImageFolder(folder.path(), {.skip_unreadable = true}), "\"dog\" has no file");
}

TEST(Images, TruncatedAndOversizedFilesAreRefused) {
  const TemporaryFolder folder;
  for (const char* format : {"png", "jpg", "bmp", "tga"}) {
    const std::string bytes = encode_image(rand({3, 40, 50}), format);
    EXPECT_EQ(load_image(folder.write("a", bytes), {.max_pixels = 2000}).shape(), (Shape{3, 40, 50}));
    EXPECT_REFUSED(load_image(folder.path() / "a", {.max_pixels = 1999}), "max_pixels");
    EXPECT_REFUSED(load_image(folder.write("a", bytes.substr(0, bytes.size() - 300))), "truncated") << format;
  }
  EXPECT_REFUSED(load_image(folder.write("a", "P5 9999 9999 255\nabc")), "truncated");
  EXPECT_REFUSED(save_image(folder.path() / "a.webp", ones({2, 2})), "the format must be");
}

TEST(Transforms, ResizingMatchesPyTorchsAntialiasedOne) {
  const auto& expected = fixture("resize");
  for (const auto& [name, interpolation] :
       {std::pair("bilinear", Interpolation::bilinear), {"bicubic", Interpolation::bicubic}}) {
    for (const Size2d size : {Size2d(4, 5), Size2d(20, 3), Size2d(13, 31)})
      EXPECT_MATCHES(resize(expected.at("image"), size, {interpolation}),
                     expected.at(name + std::to_string(size.height)), 1e-5);
  }
  EXPECT_MATCHES(resize_shorter_side(full({1, 9, 20}, 200, {DType::u8}), 4), full({1, 4, 8}, 200, {DType::u8}));
}

TEST(Transforms, CropsFlipsAndNormalizing) {
  const Tensor image = arange(12).reshape({1, 3, 4});
  EXPECT_MATCHES(center_crop(image, 1).flatten(), arange(6, 7));
  EXPECT_MATCHES(hflip(vflip(image)), 11 - image);
  EXPECT_REFUSED(crop(image, 2, 0, 2), "goes past");
  EXPECT_MATCHES(normalize(full({2, 1, 1}, 255, {DType::u8}), {0.5, 0}, {0.25}).flatten(), tensor({2.F, 4.F}));
  manual_seed(0);
  std::set<int> corners;
  for (int i = 0; i < 200; ++i)
    corners.insert(random_hflip(random_crop(image + 1, {3, 4}, {.padding = {1, 0}}))[0][0][0].item<int>());
  EXPECT_EQ(corners, (std::set{0, 1, 4, 5, 8}));
}

TEST(Cifar10, ReadsTheBinaryVersionAndNamesTheOther) {
  const TemporaryFolder folder;
  folder.write("cifar/data_batch_1", "a pickle");
  EXPECT_REFUSED(cifar10(folder.path()), "the Python version");
  const std::string planes = std::string(1024, 0) + std::string(1024, 51) + std::string(1024, '\xff');
  for (char i = 1; i <= 5; ++i) folder.write("cifar/data_batch_" + std::to_string(i) + ".bin", i + planes);
  folder.write("cifar/test_batch.bin", '\x09' + planes + '\0');
  EXPECT_REFUSED(cifar10(folder.path()), "truncated");
  folder.write("cifar/test_batch.bin", '\x09' + planes);
  const TrainAndTest data = cifar10(folder.path());
  EXPECT_MATCHES(data.train.targets, arange(1, 6));
  const auto [image, label] = Dataset(data.test).get(0);
  EXPECT_MATCHES(image, tensor({0.F, 0.2F, 1.F}).reshape({3, 1, 1}).expand({3, 32, 32}));
  EXPECT_EQ(data.classes.at(label.item<int>()), "truck");
}

}  // namespace
}  // namespace ebb::test
