#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

/// What this thread overwrites, during the log's life, in tensors that are older than the log.
class WriteLog {
 public:
  struct Entry {
    Tensor target, values;
    /// If set, this handle was given another tensor, and `values` is the one that it had.
    Tensor* handle = nullptr;
  };
  using Entries = std::vector<Entry>;

  WriteLog();
  ~WriteLog();
  WriteLog(const WriteLog&) = delete;
  WriteLog& operator=(const WriteLog&) = delete;

  /// Each write's target and its values before, the latest write first.
  Entries entries() const { return {entries_.rbegin(), entries_.rend()}; }

  /// Tells this thread's logs of a write that is about to happen.
  static void note(const Tensor& target);
  /// The same for a module's buffer that is about to be assigned to.
  static void note_assignment(Tensor& handle);
  /// The number of this thread's newest log, or 0. Later logs have larger ones.
  static uint64_t newest();

 private:
  WriteLog* outer_;
  uint64_t number_;
  Entries entries_;
};

}  // namespace ebb::detail
