#include <algorithm>
#include <array>
#include <ebb/tensor/dtype.hpp>

namespace ebb {

DType promote_types(DType a, DType b) {
  const auto [narrow, wide] = std::minmax(a, b);
  return narrow == DType::f16 && wide == DType::bf16 ? DType::f32 : wide;
}

std::string to_string(DType dtype) {
  constexpr std::array kNames{"bool", "u8", "i32", "i64", "f16", "bf16", "f32", "f64"};
  return kNames.at(static_cast<size_t>(dtype));
}

}  // namespace ebb
