#pragma once

// Tensors' elements as the file formats hold them.

#include <ebb/tensor/tensor.hpp>
#include <functional>

namespace ebb::detail {

/// How a file holds one number.
struct StoredType {
  enum class Kind : uint8_t { boolean, signed_integer, unsigned_integer, real, complex, bfloat };

  static StoredType of(DType dtype);
  /// The dtype that holds these numbers without loss, if there is one. For u64 that depends on the values.
  std::optional<DType> dtype() const;
  bool operator==(const StoredType&) const = default;

  Kind kind;
  int64_t size;
  bool is_big_endian = false;
};

/// Counts the memory of one file's tensors against LoadOptions::max_bytes.
class ByteBudget {
 public:
  explicit ByteBudget(int64_t max_bytes) : limit_(max_bytes) {}
  void spend(std::string_view context, DType dtype, const Shape& shape);

 private:
  int64_t limit_;
  int64_t spent_ = 0;
};

/// The most that deflate can shrink data by.
inline constexpr int64_t kBestDeflateRatio = 1032;

/// Each moves exactly that many bytes, or throws.
using ReadBytes = std::function<void(void*, int64_t)>;
using WriteBytes = std::function<void(const void*, int64_t)>;

/// Reads row-major elements straight into the tensor, and converts them there.
Tensor read_elements(std::string_view context, StoredType type, const Shape& shape, const ReadBytes& read);
/// Row-major and little-endian. A tensor that has to be copied for that goes a few megabytes at a time.
void write_elements(const Tensor& tensor, const WriteBytes& write);

}  // namespace ebb::detail
