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
  DownloadOptions options{.cache = cache.path()};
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
  EXPECT_REFUSED(download(offer("a.tgz", tar_gz("x/../../b", "c")), options), "outside the folder");
  options.max_bytes = 99;
  EXPECT_REFUSED(download(offer("b.tgz", tar_gz("b", std::string(100, 'c'))), options), "max_bytes");
  EXPECT_EQ(count_entries(cache.path() / "set"), 2);
}

}  // namespace
}  // namespace ebb::test
