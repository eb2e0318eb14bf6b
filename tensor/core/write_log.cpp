#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/core/write_log.hpp>
#include <utility>

namespace ebb::detail {
namespace {

std::atomic<uint64_t> log_count = 0;
thread_local constinit WriteLog* innermost = nullptr;

}  // namespace

WriteLog::WriteLog() : outer_(std::exchange(innermost, this)), number_(++log_count) {}
WriteLog::~WriteLog() { innermost = outer_; }

void WriteLog::note(const Tensor& target) {
  for (WriteLog* log = innermost; log != nullptr; log = log->outer_) {
    if (impl(target).storage->history().born_in_log < log->number_)
      log->entries_.push_back({target.detach(), target.detach().clone()});
  }
}

void WriteLog::note_assignment(Tensor& handle) {
  for (WriteLog* log = innermost; log != nullptr; log = log->outer_) {
    // A module that was made during the log may be gone before it is read.
    if (impl(handle).storage->history().born_in_log < log->number_) log->entries_.push_back({{}, handle, &handle});
  }
}

uint64_t WriteLog::newest() { return innermost != nullptr ? innermost->number_ : 0; }

}  // namespace ebb::detail
