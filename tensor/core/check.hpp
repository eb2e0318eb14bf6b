#pragma once

#include <ebb/tensor/device.hpp>
#include <ebb/tensor/dtype.hpp>
#include <ebb/tensor/error.hpp>
#include <ebb/tensor/shape.hpp>
#include <string>
#include <string_view>

namespace ebb::detail {

/// One part of a message, as text. Numbers ignore the locale.
class Text {
 public:
  Text(std::string_view text) : text_(text) {}
  Text(const char* text) : text_(text) {}
  Text(std::string text) : text_(std::move(text)) {}
  template <std::integral T>
  Text(T value) : text_(std::to_string(value)) {}
  Text(double value);
  Text(DType dtype) : text_(to_string(dtype)) {}
  Text(Device device) : text_(to_string(device)) {}
  Text(const IntList& list) : text_(to_string(list)) {}
  Text(Size2d size) : Text(IntList{size.height, size.width}) {}

  const std::string& str() const { return text_; }

 private:
  std::string text_;
};

std::string join(std::initializer_list<Text> parts);
/// Adds one more item to a list in a message.
void append_item(std::string& list, std::initializer_list<Text> item, std::string_view separator = ", ");

/// Throws "op: parts...".
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view op, const Parts&... parts) {
  throw Error(join({op, ": ", parts...}));
}

template <class... Parts>
void check(bool holds, std::string_view op, const Parts&... parts) {
  if (!holds) fail(op, parts...);
}

inline constexpr std::string_view kMetaHasNoValues =
    "a tensor on the meta device has no values; a module from skip_init() gets them from load_state_dict()";

[[noreturn]] void fail_index(std::string_view op, int64_t index, int64_t dim, const Shape& shape);
[[noreturn]] void fail_label(std::string_view op, int64_t label, int64_t position, int64_t classes);

inline void check_floating_point(std::string_view op, DType dtype) {
  check(is_floating_point(dtype), op, "expected a floating-point tensor, got ", dtype);
}

inline void check_not_bool(std::string_view op, DType dtype) {
  check(dtype != DType::boolean, op, "not defined for bool tensors; convert them with to()");
}

inline void check_ordered(std::string_view op, DType dtype) {
  check(!is_complex(dtype), op, "complex numbers have no order; take abs() or real() first");
}

inline void check_vector(std::string_view op, const Shape& shape) {
  check(shape.size() == 1, op, "expected a vector, got shape ", shape);
}

inline void check_same_dtype(std::string_view op, DType a, DType b) {
  check(a == b, op, "the operands must have one dtype, got ", a, " and ", b);
}

}  // namespace ebb::detail
