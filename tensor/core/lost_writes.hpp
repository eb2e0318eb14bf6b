#pragma once

// Writes that would go to a copy, where their author meant the original.

#include <ebb/tensor/core/tensor_impl.hpp>

namespace ebb::detail {

/// Notes that `op` has copied `source` to a new tensor, which a caller could take for a view. Returns that tensor.
Tensor noted_as_copy(std::string_view op, const Tensor& source, Tensor copy);

/// Notes that a new image is channels-last by Ebb's choice, where PyTorch's would be row-major. Returns it.
Tensor noted_as_reordered(Tensor image);
/// The same if `result` has its layout from a `source` that is.
void inherit_reordering(const Tensor& source, const Tensor& result);

/// Whether reshape() copied this from a tensor that is still in use, only because Ebb had reordered that tensor's
/// dimensions in memory. In PyTorch it would be a view.
bool is_failed_view(const Tensor& tensor);

/// Each throws if a write by `op` would be lost. This one is for every write, and also refuses the impossible ones.
void check_writable(std::string_view op, const Tensor& target);
/// For a temporary whose new values the caller may go on to use, as in `(a * b) += c`.
void check_not_temporary_copy(std::string_view op, const Tensor& temporary);
/// For a temporary that ends with the write.
void check_not_last_handle(std::string_view op, const Tensor& temporary);

}  // namespace ebb::detail
