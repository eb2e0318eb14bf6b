#pragma once

#include <ebb/nn/padding.hpp>
#include <string_view>

namespace ebb::detail {
/// Throws unless it is "same" or "valid".
bool is_same_padding(std::string_view name);
}  // namespace ebb::detail

namespace ebb::nn {

/// A convolution's padding on both sides: a Size2d or Size3d, or "valid" for none, or "same" for as much as keeps the
/// size. That needs a stride of 1, and puts an odd row or column at the end.
template <class Size>
struct ConvPadding : Size {
  using Size::Size;
  ConvPadding(Size amount) : Size(amount) {}
  template <std::same_as<char> Char>  // so that 0 is not a null pointer
  ConvPadding(const Char* name) : Size(0), is_same(detail::is_same_padding(name)) {}

  bool is_same = false;
};

/// The same along one dimension.
template <>
struct ConvPadding<int64_t> {
  ConvPadding(int64_t both_sides) : amount(both_sides) {}
  template <std::same_as<char> Char>
  ConvPadding(const Char* name) : is_same(detail::is_same_padding(name)) {}
  operator int64_t() const { return amount; }

  int64_t amount = 0;
  bool is_same = false;
};

}  // namespace ebb::nn
