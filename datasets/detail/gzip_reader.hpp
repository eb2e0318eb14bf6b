#pragma once

#include <unistd.h>
#include <zlib.h>

#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/files.hpp>

namespace ebb::detail {

/// Unpacks a gzipped stream, and passes any other on as it is.
class GzipReader {
 public:
  /// It closes the descriptor.
  GzipReader(std::string context, int descriptor)
      : context_(std::move(context)), file_(gzdopen(descriptor, "rb"), gzclose) {
    if (!file_) close(descriptor);
    check_errno(file_ != nullptr, context_);
  }

  bool is_compressed() const { return gzdirect(file_.get()) == 0; }

  /// Gives fewer bytes only at the end.
  int64_t read_some(void* destination, int64_t bytes) {
    const size_t count = gzfread(destination, 1, static_cast<size_t>(bytes), file_.get());
    int status = Z_OK;
    const std::string_view message = gzerror(file_.get(), &status);
    check_errno(status != Z_ERRNO, context_);
    check(status != Z_BUF_ERROR, context_, "the file is truncated");
    check(status == Z_OK, context_, "the file is damaged: ", message.substr(message.find(' ') + 1));  // after its name
    return static_cast<int64_t>(count);
  }

 private:
  std::string context_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace ebb::detail
