#include <sys/stat.h>

#include <ebb/tensor/npy.hpp>
#include <ebb/tensor/safetensors.hpp>
#include <thread>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

namespace fs = std::filesystem;

class Safetensors : public testing::Test {
 protected:
  std::map<std::string, Tensor> load(const std::string& header, const std::string& data) const {
    const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
    return load_safetensors(folder.write("made", std::string(length.begin(), length.end()) + header + data));
  }
  std::map<std::string, Tensor> load_one(const std::string& fields, size_t bytes) const {
    return load("{\"t\":{" + fields + "}}", std::string(bytes, '\0'));
  }

  TemporaryFolder folder;
  fs::path path = folder.path() / "weights.safetensors";
};

TEST_F(Safetensors, EveryDtypeAndLayoutComesBack) {
  std::map<std::string, Tensor> tensors = fixture("dtypes");
  tensors["transposed"] = tensors["f32"].transpose(0, 1);
  tensors["scalar"] = tensor(3);
  tensors["empty"] = zeros({0, 2});
  tensors["größe \"x\""] = ones({1}).expand({3});
  save_safetensors(path, tensors);
  const std::map<std::string, Tensor> loaded = load_safetensors(path);
  ASSERT_EQ(loaded.size(), tensors.size());
  for (const auto& [name, tensor] : tensors) EXPECT_MATCHES(loaded.at(name), tensor);
  save_safetensors(path, {});
  EXPECT_TRUE(load_safetensors(path).empty());
}

TEST_F(Safetensors, WritesTheFormatWithWideElementsFirst) {
  save_safetensors(path, {{"a", tensor<uint8_t>({7})}, {"b", tensor({258})}});
  const std::string header =
      R"({"a":{"data_offsets":[4,5],"dtype":"U8","shape":[1]},"b":{"data_offsets":[0,4],"dtype":"I32","shape":[1]}})";
  EXPECT_EQ(read_file(path), std::string("\x70\0\0\0\0\0\0\0", 8) + header + std::string(0x70 - header.size(), ' ') +
                                 std::string("\2\1\0\0\7", 5));
}

TEST_F(Safetensors, OffsetsMustFitTheShapeAndTheFile) {
  EXPECT_REFUSED(load_one(R"("dtype":"F32","shape":[3],"data_offsets":[0,8])", 8),
                 "f32[3] takes 12 bytes, but its data_offsets are [0, 8]");
  EXPECT_REFUSED(load_one(R"("dtype":"F32","shape":[3],"data_offsets":[0,12])", 8), "truncated");
  EXPECT_REFUSED(load_one(R"("dtype":"F32","shape":[1],"data_offsets":[4,8])", 8), "starts at byte 4");
  EXPECT_REFUSED(load_one(R"("dtype":"F32","shape":[1],"data_offsets":[0,4])", 8), "belong to no tensor");
  EXPECT_REFUSED(load_one(R"("dtype":"U8","shape":[1000000000000],"data_offsets":[0,1000000000000])", 8), "truncated");
  EXPECT_REFUSED(load_one(R"("dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0])", 0), "too large");
}

TEST_F(Safetensors, MalformedHeadersAreNamed) {
  EXPECT_REFUSED(load("[1]", ""), "not a JSON object");
  EXPECT_REFUSED(load(std::string(100'000, '['), ""), "nested too deeply");
  EXPECT_REFUSED(load(R"({"t":3})", ""), "\"dtype\" must be a string");
  EXPECT_REFUSED(load_one(R"("dtype":"F4","shape":[2],"data_offsets":[0,1])", 1), "no dtype for F4");
  EXPECT_REFUSED(load_one(R"("dtype":"U8","shape":[-1],"data_offsets":[0,1])", 1), "\"shape\" must be a list");
  EXPECT_REFUSED(load_one(R"("dtype":"U8","shape":[1])", 1), "\"data_offsets\" must be a list");
  EXPECT_REFUSED(load_safetensors(folder.write("text", "these are not weights")), "not a safetensors file");
  EXPECT_REFUSED(load_safetensors(folder.write("model.pt", "PK\3\4 and so on")), "as torch.save writes");
  EXPECT_REFUSED(load_safetensors(path), "weights.safetensors: No such file");
  EXPECT_REFUSED(load_safetensors(folder.path()), "Is a directory");
}

TEST_F(Safetensors, EveryTruncationIsRefused) {
  save_safetensors(path, {{"a", ones({3})}, {"b", ones({2})}});
  const std::string whole = read_file(path);
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_REFUSED(load_safetensors(folder.write("cut", whole.substr(0, size))), "truncated");
  }
}

TEST_F(Safetensors, OtherKindsOfFileAreNamed) {
  for (const auto& [start, kind] : {std::pair("version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
                                    {"\x08\x09\x12\x07pytorch", "an ONNX model"},
                                    {"GGUF\3 and so on", "a GGUF model"},
                                    {"\n<html><body>", "a web page"}}) {
    folder.write("other", start);
    EXPECT_REFUSED(load_safetensors(folder.path() / "other"), kind);
    EXPECT_REFUSED(load_npy(folder.path() / "other"), kind);
    EXPECT_REFUSED(load_npz(folder.path() / "other"), kind);
  }
}

TEST_F(Safetensors, ShardsLoadThroughTheirIndexOrTheirFolder) {
  save_safetensors(folder.path() / "1.safetensors", {{"a", ones({2})}, {"b", tensor({3})}});
  save_safetensors(folder.path() / "2.safetensors", {{"c", ones({1, 4})}});
  EXPECT_REFUSED(load_safetensors(folder.path()), "name one");
  const auto index = [&](const std::string& map) {
    return folder.write("model.safetensors.index.json", R"({"metadata":{"total_size":28},"weight_map":{)" + map + "}}");
  };
  EXPECT_EQ(load_safetensors(index(R"("a":"1.safetensors","b":"1.safetensors","c":"2.safetensors")")).size(), 3);
  EXPECT_EQ(list_safetensors(folder.path()).at("c").shape, (Shape{1, 4}));
  const StateDict some = load_safetensors(folder.path(), {.names = {"b", "c"}});
  EXPECT_EQ(some.size(), 2);
  EXPECT_MATCHES(some.at("b"), tensor({3}));
  EXPECT_REFUSED(load_safetensors(folder.path(), {.names = {"d"}}), "has no \"d\"");
  EXPECT_REFUSED(load_safetensors(index(R"("a":"2.safetensors")")), "lacks tensor \"a\"");
  EXPECT_REFUSED(load_safetensors(index(R"("a":"3.safetensors")")), "3.safetensors: No such file");
  EXPECT_REFUSED(load_safetensors(index(R"("a":"../1.safetensors")")), "outside");
  EXPECT_REFUSED(load_safetensors(index("")), "no weight_map");
}

TEST_F(Safetensors, AFilesOwnSizeIsItsBound) {
  // The file is sparse, and the check of the odd tensor's dtype comes after that of the large one's size.
  const std::string header = R"({"large":{"dtype":"U8","shape":[5000000000],"data_offsets":[0,5000000000]},)"
                             R"("odd":{"dtype":"F4","shape":[2],"data_offsets":[5000000000,5000000001]},)"
                             R"("small":{"dtype":"U8","shape":[2],"data_offsets":[5000000001,5000000003]}})";
  EXPECT_REFUSED(load(header, ""), "truncated");
  const fs::path made = folder.path() / "made";
  fs::resize_file(made, fs::file_size(made) + 5'000'000'003);
  EXPECT_REFUSED(load_safetensors(made), "no dtype for F4");
  EXPECT_REFUSED(load_safetensors(made, {.max_bytes = int64_t{1} << 32}), "max_bytes");
  EXPECT_MATCHES(load_safetensors(made, {.names = {"small"}}).at("small"), zeros({2}, {DType::u8}));
  EXPECT_FALSE(list_safetensors(made).at("odd").dtype);
}

TEST_F(Safetensors, PipesAreRead) {
  const fs::path pipe = folder.path() / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const auto send = [&] { return std::jthread([&] { folder.write("pipe", read_file(path)); }); };
  save_safetensors(path, {{"a", arange(9000)}});
  std::jthread writer = send();
  EXPECT_MATCHES(load_safetensors(pipe).at("a"), arange(9000));
  writer.join();
  save_npz(path, {{"a", arange(9000)}});
  writer = send();
  EXPECT_MATCHES(load_npz(pipe).at("a"), arange(9000));
  EXPECT_EQ(list_npz(path).at("a").dtype, DType::i64);
}

TEST_F(Safetensors, AnyByteIsABool) {
  EXPECT_MATCHES(load(R"({"t":{"dtype":"BOOL","shape":[2],"data_offsets":[0,2]}})", {0, 7}).at("t"),
                 tensor({false, true}));
}

TEST_F(Safetensors, AFailedSaveLeavesTheOldFileAndNoOther) {
  save_safetensors(path, {{"old", ones({2})}});
  EXPECT_REFUSED(save_safetensors(path, {{"t", Tensor()}}), "\"t\" is undefined");
  EXPECT_REFUSED(save_safetensors(path, {{"\xff", ones({1})}}), "UTF-8");
  EXPECT_REFUSED(save_safetensors(folder.path() / "absent" / "file", {}), "No such file");
  EXPECT_REFUSED(save_safetensors(folder.path(), {}), "not the name of a regular file");

  {
    const FullDisk disk(1000);
    EXPECT_REFUSED(save_safetensors(path, {{"new", ones({10'000})}}), "File too large");
  }
  EXPECT_MATCHES(load_safetensors(path).at("old"), ones({2}));
  EXPECT_EQ(count_entries(folder.path()), 1);
}

TEST_F(Safetensors, SavingKeepsLinksAndPermissions) {
  save_safetensors(path, {});
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(path, folder.path() / "link");
  save_safetensors(folder.path() / "link", {{"new", ones({1})}});
  EXPECT_TRUE(load_safetensors(path).contains("new"));
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

}  // namespace
}  // namespace ebb::test
