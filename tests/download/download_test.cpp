#include <archive.h>
#include <archive_entry.h>
#include <httplib.h>
#include <openssl/sha.h>
#include <ebb/datasets/download.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

using namespace datasets;

RemoteFile describe(const std::string& name, const std::string& bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  std::ostringstream text;
  for (const int byte : digest) text << std::hex << byte / 16 << byte % 16;
  return {name, std::ssize(bytes), text.str()};
}

std::string tar_gz(const std::string& name, const std::string& content) {
  std::string bytes(1 << 16, '\0');
  size_t used = 0;
  archive* writer = archive_write_new();
  archive_write_add_filter_gzip(writer);
  archive_write_set_format_ustar(writer);
  archive_write_open_memory(writer, bytes.data(), bytes.size(), &used);
  archive_entry* entry = archive_entry_new();
  archive_entry_set_pathname(entry, name.c_str());
  archive_entry_set_filetype(entry, AE_IFREG);
  archive_entry_set_size(entry, std::ssize(content));
  archive_write_header(writer, entry);
  archive_write_data(writer, content.data(), content.size());
  archive_entry_free(entry);
  archive_write_free(writer);
  return bytes.substr(0, used);
}

class Download : public testing::Test {
 protected:
  Download() {
    server.set_mount_point("/", served.path().string());
    server.Get("/moved/(.*)", [](const httplib::Request& request, httplib::Response& response) {
      response.set_redirect("/" + request.matches[1].str());
    });
    server.Get("/flaky/.*",
               [this](const httplib::Request& request, httplib::Response& response) { flaky(request, response); });
    options.mirror = "http://127.0.0.1:" + std::to_string(server.bind_to_any_port("127.0.0.1"));
    thread = std::thread([this] { server.listen_after_bind(); });
    while (!server.is_running()) std::this_thread::yield();
  }
  ~Download() override { go_offline(); }

  void go_offline() {
    server.stop();
    if (thread.joinable()) thread.join();
  }

  RemoteDataset offer(const std::string& name, const std::string& bytes) const {
    served.write(name, bytes);
    return {"set", options.mirror, {describe(name, bytes)}};
  }

  TemporaryFolder served, cache;
  DownloadOptions options{.cache = cache.path(), .retries = 1};
  httplib::Server::Handler flaky;  // answers below /flaky
  httplib::Server server;
  std::thread thread;
};

TEST_F(Download, FetchesOnceAndUnpacks) {
  const RemoteDataset dataset = offer("a.tar.gz", tar_gz("inner/b.txt", "hello"));
  int64_t left = -1;
  options.progress = [&](const std::string&, int64_t received, int64_t total) { left = total - received; };
  options.mirror += "/moved";
  const auto folder = download(dataset, options);
  EXPECT_EQ(left, 0);
  EXPECT_EQ(read_file(folder / "a/inner/b.txt"), "hello");
  go_offline();
  EXPECT_EQ(download(dataset, options), folder);
}

TEST_F(Download, FetchesAModelOnce) {
  const std::string index = R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})";
  const std::map<std::string, std::string> files{{"config.json", "{}"},
                                                 {"tokenizer.json", "[]"},
                                                 {"modules.json", "[1]"},
                                                 {"1_Pooling/config.json", "[2]"},
                                                 {"model.safetensors.index.json", index},
                                                 {"1.safetensors", "one"},
                                                 {"2.safetensors", "two"}};
  for (const auto& [name, bytes] : files) {
    if (name != "2.safetensors") served.write("us/tiny/resolve/main/" + name, bytes);
  }
  options.mirror += "/moved";
  EXPECT_REFUSED(download_model("us/tiny", options), "2.safetensors: the server does not have it");
  EXPECT_REFUSED(download_model("us/none", options), "Check the model's name");
  for (const char* name : {"../tiny", "a/b/c", "us/", ""})
    EXPECT_REFUSED(download_model(name, options), "not a model's name");
  served.write("us/tiny/resolve/main/2.safetensors", "two");
  std::filesystem::remove(download_model("us/tiny", options) / "1.safetensors");
  const auto folder = download_model("us/tiny", options);
  for (const auto& [name, bytes] : files) EXPECT_EQ(read_file(folder / name), bytes);
  go_offline();
  EXPECT_EQ(download_model("us/tiny", options), folder);
}

TEST_F(Download, ChecksAModelsWeightsAndKeepsItsShardsInItsFolder) {
  options.mirror += "/flaky";
  std::atomic<bool> is_sharded = false;
  flaky = [&](const httplib::Request& request, httplib::Response& response) {
    response.body = R"({"weight_map": {"a": "../a.safetensors"}})";
    if (!request.path.ends_with("/model.safetensors")) return;
    response.status = is_sharded ? 404 : 200;
    response.set_header("X-Linked-Etag", '"' + describe("", "other weights").sha256 + '"');
  };
  EXPECT_REFUSED(download_model("tiny", options), "SHA-256");
  is_sharded = true;
  EXPECT_REFUSED(download_model("tiny", options), "not a .safetensors file beside it");
}

TEST_F(Download, VariablesNameAModelsServerAndItsToken) {
  flaky = [](const httplib::Request& request, httplib::Response& response) {
    response.body = request.get_header_value("Authorization");
  };
  // NOLINTBEGIN(concurrency-mt-unsafe): the server reads none
  setenv("HF_ENDPOINT", (std::exchange(options.mirror, "") + "/flaky").c_str(), 1);
  setenv("HF_TOKEN", "ours", 1);
  EXPECT_EQ(read_file(download_model("us/tiny", options) / "config.json"), "Bearer ours");
  unsetenv("HF_ENDPOINT");
  unsetenv("HF_TOKEN");
  // NOLINTEND(concurrency-mt-unsafe)
}

TEST_F(Download, AFailureLeavesNoFile) {
  const RemoteDataset dataset = offer("a.bin", std::string(9000, 'a'));
  {
    const FullDisk full(100);
    EXPECT_REFUSED(download(dataset, options), "too large");
  }
  for (const auto& [size, cause] : {std::pair(9000, "SHA-256"), {10, "SHA-256"}, {9001, "more than the expected"}}) {
    served.write("a.bin", std::string(size, 'b'));
    EXPECT_REFUSED(download(dataset, options), cause);
  }
  options.progress = [](auto&&...) { throw std::logic_error("cancelled"); };
  EXPECT_THROW(download(offer("b.bin", "b"), options), std::logic_error);
  EXPECT_EQ(count_entries(cache.path() / "set"), 0);
}

TEST_F(Download, NamesMayHaveAnyCharacters) {
  EXPECT_EQ(read_file(download(offer("größe 100% #1?.bin", "a"), options) / "größe 100% #1?.bin"), "a");
}

TEST_F(Download, RetriesWhatMayPassAndNothingElse) {
  const RemoteDataset dataset = offer("a.bin", "good");
  options.mirror += "/flaky";
  std::atomic<int> requests = 0;
  flaky = [&](const httplib::Request&, httplib::Response& response) {
    response.status = std::array{404, 503, 503, 503, 200}.at(static_cast<size_t>(requests++));
    response.body = "good";
  };
  EXPECT_REFUSED(download(dataset, options), "404");
  EXPECT_EQ(requests, 1);
  EXPECT_REFUSED(download(dataset, options), "503");
  EXPECT_EQ(read_file(download(dataset, options) / "a.bin"), "good");
}

TEST_F(Download, ACutTransferGoesOnWhereItEndedAlsoInALaterCall) {
  std::string bytes;
  for (int i = 0; bytes.size() < 10'000; ++i) bytes += std::to_string(i);
  const RemoteDataset dataset = offer("a.bin", bytes);
  options.mirror += "/flaky";
  std::mutex mutex;
  std::vector<size_t> starts;
  flaky = [&](const httplib::Request&, httplib::Response& response) {
    response.set_content_provider(bytes.size(), "text/plain", [&](size_t offset, size_t left, httplib::DataSink& sink) {
      const std::scoped_lock lock(mutex);
      starts.push_back(offset);
      sink.write(&bytes[offset], std::min<size_t>(left, 4000));
      return left <= 4000;
    });
  };
  options.retries = 0;
  EXPECT_REFUSED(download(dataset, options), "To do without the network");
  options.retries = 1;
  EXPECT_EQ(read_file(download(dataset, options) / "a.bin"), bytes);
  go_offline();
  EXPECT_EQ(starts, (std::vector<size_t>{0, 4000, 8000}));
  EXPECT_EQ(count_entries(cache.path() / "set"), 1);
}

TEST_F(Download, ItStartsAgainWhereItCannotGoOn) {
  const RemoteDataset dataset = offer("a.bin", "good");
  cache.write("set/.a.bin.download", "ba");
  EXPECT_EQ(read_file(download(dataset, options) / "a.bin"), "good");
  std::filesystem::remove(cache.path() / "set/a.bin");
  cache.write("set/.a.bin.download", "go");
  options.mirror += "/flaky";
  flaky = [](const httplib::Request& request, httplib::Response& response) {
    const_cast<httplib::Request&>(request).ranges.clear();  // a server without ranges
    response.body = "good";
  };
  EXPECT_EQ(read_file(download(dataset, options) / "a.bin"), "good");
}

TEST_F(Download, ADamagedCopyIsFetchedAgain) {
  cache.write("set/a.bin", "bad!");
  EXPECT_EQ(read_file(download(offer("a.bin", "good"), options) / "a.bin"), "good");
}

TEST_F(Download, OfflineItSaysWhichFilesToPutWhere) {
  EXPECT_REFUSED(download("cifar10", options), "404");
  const RemoteDataset dataset = offer("a.tgz", tar_gz("b", "c"));
  go_offline();
  EXPECT_REFUSED(download(dataset, options),
                 "put a.tgz from " + options.mirror + "/ into " + (cache.path() / "set").string());
  cache.write("set/a.tgz", read_file(served.path() / "a.tgz"));
  EXPECT_EQ(read_file(download(dataset, options) / "a/b"), "c");
  EXPECT_REFUSED(remote_dataset("cifar"), "there are mnist, fashion_mnist, kmnist, cifar10, imdb");
}

TEST_F(Download, AnArchiveStaysWithinItsFolderAndTheLimit) {
  EXPECT_REFUSED(download(offer("a.tgz", tar_gz("x/../../b", "c")), options), "cannot unpack \"x/../../b\"");
  EXPECT_REFUSED(download(offer("a.tgz", tar_gz((cache.path() / "b").string(), "c")), options), "outside the folder");
  options.max_bytes = 99;
  EXPECT_REFUSED(download(offer("b.tgz", tar_gz("b", std::string(100, 'c'))), options), "max_bytes");
  EXPECT_EQ(count_entries(cache.path() / "set"), 2);
}

}  // namespace
}  // namespace ebb::test
