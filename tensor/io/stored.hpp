#pragma once

// Tensors' elements as the file formats hold them.

#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/tensor.hpp>
#include <functional>
#include <map>
#include <set>

namespace ebb::detail {

/// How a file holds one number.
struct StoredType {
  using Kind = NumberKind;

  static constexpr StoredType of(DType dtype) { return {info(dtype).kind, element_size(dtype)}; }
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
  ByteBudget(std::optional<int64_t> max_bytes, int64_t file_bytes);

  int64_t limit() const { return limit_; }
  void spend(std::string_view context, DType dtype, const Shape& shape);

 private:
  int64_t limit_;
  int64_t spent_ = 0;
};

/// The entries of `available` that `names` asks for, or all if it is empty.
template <class Entry>
std::vector<const std::pair<const std::string, Entry>*> chosen_entries(std::string_view context,
                                                                       const std::map<std::string, Entry>& available,
                                                                       const std::vector<std::string>& names) {
  const std::set<std::string_view> wanted(names.begin(), names.end());
  for (const std::string& name : names) check(available.contains(name), context, "it has no \"", name, "\"");
  std::vector<const std::pair<const std::string, Entry>*> chosen;
  for (const auto& entry : available) {
    if (names.empty() || wanted.contains(entry.first)) chosen.push_back(&entry);
  }
  return chosen;
}

/// Ends the message about one entry that Ebb cannot read.
inline constexpr std::string_view kReadOthersByName = "; to read the file's others, list them in the option names";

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
