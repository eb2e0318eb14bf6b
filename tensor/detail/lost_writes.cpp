#include <ebb/tensor/detail/lost_writes.hpp>
#include <ebb/tensor/grad_mode.hpp>

namespace ebb::detail {
namespace {

constexpr std::string_view kAdvice =
    "write through a view of the original, such as slice(), or compute a new tensor with masked_fill(), index_fill() "
    "or scatter()";

bool is_last_handle(const Tensor& tensor) {
  if (tensor.requires_grad() && is_grad_enabled()) return false;  // which dispatch() refuses, with better advice
  const std::shared_ptr<Storage>& storage = impl(tensor).storage;
  return TensorAccess::pointer(tensor).use_count() == 1 && storage.use_count() == 1 &&
         storage->owned_data() != nullptr && tensor.numel() > 0;
}

}  // namespace

Tensor noted_as_copy(std::string_view op, const Tensor& source, Tensor copy) {
  const std::shared_ptr<Storage>& original = impl(source).storage;
  if (impl(copy).storage == original) return copy;
  const bool is_failed_view =
      op == "reshape" && original->history().is_reordered && !is_expanded(source.shape(), source.strides());
  Storage::History& history = impl(copy).storage->history();
  history.copied_by = op;
  history.original = original;
  history.is_failed_view = is_failed_view;
  return copy;
}

bool is_failed_view(const Tensor& tensor) {
  const Storage::History& history = impl(tensor).storage->history();
  return history.is_failed_view && !history.original.expired();
}

void check_not_failed_view(std::string_view op, const Tensor& target) {
  check(!is_failed_view(target), op,
        "reshape() or flatten() had to copy this tensor, whose original is not row-major, so the write would not reach "
        "that; write to the original itself, or clone() the copy to keep the two apart");
}

void check_not_temporary_copy(std::string_view op, const Tensor& temporary) {
  const Storage::History& history = impl(temporary).storage->history();
  check(history.original.expired() || !is_last_handle(temporary), op, "the write would go to a temporary copy that ",
        history.copied_by, "() made; ", kAdvice);
}

void check_not_last_handle(std::string_view op, const Tensor& temporary) {
  check_not_temporary_copy(op, temporary);
  check(!is_last_handle(temporary), op, "the write would go to a temporary that nothing else can see; ", kAdvice);
}

}  // namespace ebb::detail
