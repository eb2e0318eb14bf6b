// An event file is a sequence of TFRecords, each with one Event of TensorFlow's event.proto.

#include <unistd.h>

#include <bit>
#include <boost/crc.hpp>
#include <chrono>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/files.hpp>
#include <ebb/train/detail/main_process.hpp>
#include <protozero/pbf_writer.hpp>

namespace ebb::train {

using namespace detail;
using protozero::pbf_writer;

namespace {

enum EventField : uint8_t { wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7 };
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueScalar = 2;
constexpr int kSessionStatus = 1;
constexpr int kSessionStart = 1;

template <class Number>
std::string little_endian(Number number) {
  return {std::bit_cast<std::array<char, sizeof(Number)>>(number).data(), sizeof(Number)};
}

/// Followed by their CRC-32C, masked as the format has it.
std::string with_checksum(const std::string& bytes) {
  const uint32_t crc = boost::crc<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true>(bytes.data(), bytes.size());
  return bytes + little_endian(std::rotr(crc, 15) + 0xa282ead8U);
}

std::chrono::microseconds now() {
  return std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch());
}

class EventLog {
 public:
  explicit EventLog(std::filesystem::path folder)
      : folder_(std::move(folder)), context_(file_context("tensorboard_log", folder_)) {}

  void on_start(const Status& status) {
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    check(!error, context_, error.message());
    // TensorBoard reads a folder's files in the order of their names.
    std::string time = std::to_string(now().count());
    time.insert(time.size() - 6, ".");
    file_.reset(std::fopen((folder_ / join({"events.out.tfevents.", time, ".", getpid()})).c_str(), "wbxe"));
    check_errno(file_ != nullptr, context_);
    write(0, [](pbf_writer& event) { event.add_string(file_version, "brain.Event:2"); });
    // On this it drops what an earlier file has from that step on, which a resumed run repeats.
    write(status.step + 1,
          [](pbf_writer& event) { pbf_writer(event, session_log).add_enum(kSessionStatus, kSessionStart); });
  }

  void on_step(const Status& status) {
    write_scalars(status.step, "step/", {{"loss", status.loss}, {"lr", status.lr}});
  }
  void on_epoch(const Status& status) { write_scalars(status.step, "epoch/", status.history.back()); }

 private:
  void write_scalars(int64_t at, const std::string& prefix, const Metrics& metrics) {
    write(at, [&](pbf_writer& event) {
      pbf_writer values(event, summary);
      for (const auto& [name, number] : metrics) {
        pbf_writer value(values, kSummaryValue);
        value.add_string(kValueTag, prefix + name);
        value.add_float(kValueScalar, static_cast<float>(number));
      }
    });
  }

  void write(int64_t at, const std::function<void(pbf_writer&)>& add_content) {
    std::string bytes;
    pbf_writer event(bytes);
    event.add_double(wall_time, std::chrono::duration<double>(now()).count());
    event.add_int64(step, at);
    add_content(event);
    const std::string record = with_checksum(little_endian(uint64_t{bytes.size()})) + with_checksum(bytes);
    check_errno(std::fwrite(record.data(), record.size(), 1, file_.get()) == 1 && std::fflush(file_.get()) == 0,
                context_);
  }

  std::filesystem::path folder_;
  std::string context_;
  FileHandle file_;
};

}  // namespace

Callback tensorboard_log(const std::filesystem::path& folder) {
  const auto log = std::make_shared<EventLog>(folder);
  return {.on_start = in_main_process(log, &EventLog::on_start),
          .on_step = in_main_process(log, &EventLog::on_step),
          .on_epoch = in_main_process(log, &EventLog::on_epoch)};
}

}  // namespace ebb::train
