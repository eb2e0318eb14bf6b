#include <algorithm>
#include <ebb/tensor/dtype.hpp>

namespace ebb {

DType promote_types(DType a, DType b) {
  const auto [narrow, wide] = std::minmax(a, b);
  if (narrow == DType::u8 && wide == DType::i8) return DType::i32;
  if (narrow == DType::f64 && wide == DType::c64) return DType::c128;
  return narrow == DType::f16 && wide == DType::bf16 ? DType::f32 : wide;
}

std::string to_string(DType dtype) { return std::string(detail::info(dtype).name); }

}  // namespace ebb
