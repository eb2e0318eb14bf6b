#include <algorithm>
#include <ebb/tensor/core/lost_writes.hpp>

namespace ebb::detail {
namespace {

constexpr std::string_view kAdvice = "write through a view of the original, such as slice(), or with index_put_()";

bool is_last_handle(const Tensor& tensor) {
  return TensorAccess::pointer(tensor).use_count() == 1 && owns_elements_alone(tensor) &&
         impl(tensor).storage->owns_memory() && tensor.numel() > 0;
}

/// Whether the strides descend but for the smallest, as those of a channels-last image do until its user permutes it.
bool has_only_channels_moved(const Tensor& tensor) {
  std::vector<int64_t> strides;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.size(dim) > 1) strides.push_back(tensor.strides()[dim]);
  }
  if (strides.empty() || std::ranges::min(strides) == 0) return false;
  strides.erase(std::ranges::min_element(strides));
  return std::ranges::is_sorted(strides, std::greater());
}

}  // namespace

Tensor noted_as_copy(std::string_view op, const Tensor& source, Tensor copy) {
  const std::shared_ptr<Storage>& original = impl(source).storage;
  if (impl(copy).storage == original) return copy;
  const Storage::History& earlier = original->history();
  Storage::History& history = impl(copy).storage->history();
  history.is_failed_view = op == "reshape" && earlier.is_reordered && has_only_channels_moved(source);
  history.copied_by = op;
  // A copy of a copy may outlast the first.
  history.original = history.is_failed_view || !if_owned(earlier.original) ? original : earlier.original;
  return copy;
}

Tensor noted_as_reordered(Tensor image) {
  impl(image).storage->history().is_reordered = !image.is_contiguous();
  return image;
}

void inherit_reordering(const Tensor& source, const Tensor& result) {
  if (source.defined() && impl(source).storage->history().is_reordered && has_only_channels_moved(source))
    noted_as_reordered(result);
}

bool is_failed_view(const Tensor& tensor) {
  const Storage::History& history = impl(tensor).storage->history();
  return history.is_failed_view && if_owned(history.original);
}

void check_writable(std::string_view op, const Tensor& target) {
  check(!is_expanded(target.shape(), target.strides()), op,
        "cannot write to an expanded tensor, whose positions share elements; clone() it first");
  check(!impl(target).storage->is_read_only(), op,
        "cannot write to a tensor that from_blob() made of a const pointer; clone() it first");
  check(!is_failed_view(target), op,
        "reshape() or flatten() had to copy this tensor, whose original is not row-major, so the write would not reach "
        "that; write to the original itself, or clone() the copy to keep the two apart");
}

void check_not_temporary_copy(std::string_view op, const Tensor& temporary) {
  const Storage::History& history = impl(temporary).storage->history();
  check(!if_owned(history.original) || !is_last_handle(temporary), op, "the write would go to a temporary copy that ",
        history.copied_by, "() made; ", kAdvice);
}

void check_not_last_handle(std::string_view op, const Tensor& temporary) {
  check_not_temporary_copy(op, temporary);
  check(!is_last_handle(temporary), op, "the write would go to a temporary that nothing else can see; ", kAdvice);
}

}  // namespace ebb::detail
