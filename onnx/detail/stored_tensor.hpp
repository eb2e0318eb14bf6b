#pragma once

#include <ebb/onnx/detail/file.hpp>
#include <ebb/onnx/detail/mapped_file.hpp>

namespace ebb::detail::onnx {

/// Integers of four bits. They load as bytes, so only DequantizeLinear may read them.
inline bool has_nibbles(const StoredTensor& stored) { return stored.type == 21 || stored.type == 22; }

/// Reads the values of a model's tensors, from its own file or from those beside it.
class TensorReader {
 public:
  TensorReader(std::filesystem::path path, const MappedFile& file, std::optional<int64_t> max_bytes)
      : path_(std::move(path)), file_(file), max_bytes_(max_bytes), file_bytes_(std::ssize(file.bytes())) {}

  Tensor read(const StoredTensor& stored);

 private:
  struct Source {
    std::string_view bytes;
    const MappedFile* file;
  };

  Tensor read_elements(const StoredTensor& stored, DType dtype, int64_t count);
  Source source_of(const StoredTensor& stored, int64_t size);
  const MappedFile& external_file(std::string_view location);

  std::filesystem::path path_;
  const MappedFile& file_;
  std::optional<int64_t> max_bytes_;
  int64_t file_bytes_, bytes_ = 0;
  std::map<std::filesystem::path, MappedFile> external_;
};

}  // namespace ebb::detail::onnx
