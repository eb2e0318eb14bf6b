#pragma once

// What all architectures share.

#include <ebb/models/detail/json.hpp>
#include <ebb/nn/activation.hpp>
#include <ebb/nn/attention.hpp>
#include <ebb/nn/dropout.hpp>
#include <ebb/nn/embedding.hpp>
#include <ebb/nn/linear.hpp>
#include <ebb/nn/module_list.hpp>
#include <ebb/nn/normalization.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>

namespace ebb::detail::models {

inline constexpr int64_t kMostLayers = 512, kMostRows = int64_t{1} << 26;

/// The model_type, which must be among the `known`. It also refuses what no architecture implements.
std::string architecture_of(const Settings& config, std::initializer_list<std::string_view> known);

using Activation = Tensor (*)(const Tensor&);
Activation activation_of(const Settings& config, std::string_view key, const std::string& fallback);
/// The number of heads, which must divide `features`.
int64_t heads_of(const Settings& config, std::string_view key, int64_t fallback, int64_t features);

void check_ids(const Tensor& ids);
/// An attention mask of that shape, as bool.
Tensor tokens_by(const Tensor& mask, const Shape& shape);

/// [batch, length, heads × features] as [batch, heads, length, features], and back.
inline Tensor split_heads(const Tensor& x, int64_t features) {
  return x.unflatten(2, {x.size(2) / features, features}).transpose(1, 2);
}
inline Tensor merge_heads(const Tensor& x) { return x.transpose(1, 2).flatten(2); }

}  // namespace ebb::detail::models
