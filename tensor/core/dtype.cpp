#include <algorithm>
#include <array>
#include <ebb/tensor/dtype.hpp>

namespace ebb {

DType promote_types(DType a, DType b) {
  const auto [narrow, wide] = std::minmax(a, b);
  if (narrow == DType::f64 && wide == DType::c64) return DType::c128;
  return narrow == DType::f16 && wide == DType::bf16 ? DType::f32 : wide;
}

std::string to_string(DType dtype) {
  constexpr std::array kNames{"bool", "u8", "i32", "i64", "f16", "bf16", "f32", "f64", "c64", "c128"};
  return kNames.at(static_cast<size_t>(dtype));
}

}  // namespace ebb
