#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/io/stored.hpp>

namespace ebb::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "the elements are read and written as they lie in memory");

using Kind = StoredType::Kind;

/// From the end, so that no value is overwritten before it is read.
template <class Narrow, class Wide>
void widen_in_place(std::byte* data, size_t count) {
  for (size_t i = count; i-- > 0;) {
    Narrow narrow;
    std::memcpy(&narrow, data + i * sizeof(Narrow), sizeof(Narrow));
    const Wide wide = narrow;
    std::memcpy(data + i * sizeof(Wide), &wide, sizeof(Wide));
  }
}

float float8_value(Kind kind, int byte) {
  if (kind == Kind::e8m0fnu) return byte == 0xff ? NAN : std::ldexp(1.F, byte - 127);
  const bool has_one_zero = kind == Kind::e4m3fnuz || kind == Kind::e5m2fnuz;
  const int magnitude = byte & 0x7f;
  if (has_one_zero ? byte == 0x80 : magnitude > (kind == Kind::e5m2 ? 0x7c : 0x7e)) return NAN;
  const float sign = byte >= 0x80 ? -1 : 1;
  if (kind == Kind::e5m2 && magnitude == 0x7c) return sign * INFINITY;
  const int mantissa_bits = kind == Kind::e4m3fn || kind == Kind::e4m3fnuz ? 3 : 2;
  const int bias = (1 << (6 - mantissa_bits)) - (has_one_zero ? 0 : 1);
  const int exponent = magnitude >> mantissa_bits;
  const int mantissa = magnitude % (1 << mantissa_bits) + (exponent > 0 ? 1 << mantissa_bits : 0);
  return sign * std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - bias - mantissa_bits);
}

/// bf16 holds every one of their values, as the upper half of an f32.
void widen_float8(Kind kind, std::byte* data, size_t count) {
  std::array<uint16_t, 256> table{};
  for (size_t byte = 0; byte < table.size(); ++byte)
    table[byte] = static_cast<uint16_t>(std::bit_cast<uint32_t>(float8_value(kind, static_cast<int>(byte))) >> 16U);
  for (size_t i = count; i-- > 0;) std::memcpy(data + 2 * i, &table[std::to_integer<size_t>(data[i])], 2);
}

void convert_in_place(std::string_view context, StoredType type, std::byte* data, size_t count) {
  const auto is = [&](Kind kind, int64_t size) { return type.kind == kind && type.size == size; };
  if (type.kind == Kind::boolean) {  // any other byte is not a valid C++ bool
    std::transform(data, data + count, data, [](std::byte value) { return std::min(value, std::byte{1}); });
  } else if (type.kind >= Kind::e4m3fn) {
    widen_float8(type.kind, data, count);
  } else if (is(Kind::signed_integer, 2)) {
    widen_in_place<int16_t, int32_t>(data, count);
  } else if (is(Kind::unsigned_integer, 2)) {
    widen_in_place<uint16_t, int32_t>(data, count);
  } else if (is(Kind::unsigned_integer, 4)) {
    widen_in_place<uint32_t, int64_t>(data, count);
  } else if (is(Kind::unsigned_integer, 8)) {
    for (const int64_t value : std::span(reinterpret_cast<const int64_t*>(data), count))
      check(value >= 0, context, "the u64 value ", static_cast<uint64_t>(value), " does not fit in i64");
  }
}

}  // namespace

std::optional<DType> StoredType::dtype() const {
  for (const DTypeInfo& row : kDTypes) {
    if (row.kind == kind && row.size == size) return row.dtype;
  }
  if (kind >= Kind::e4m3fn) return DType::bf16;
  if (kind != Kind::signed_integer && kind != Kind::unsigned_integer) return {};
  if (size == 2) return DType::i32;
  return size == 4 || size == 8 ? std::optional(DType::i64) : std::nullopt;
}

ByteBudget::ByteBudget(std::optional<int64_t> max_bytes, int64_t file_bytes)
    : limit_(max_bytes.value_or((int64_t{1} << 32) + 8 * std::min(file_bytes, int64_t{1} << 59))) {}

void ByteBudget::spend(std::string_view context, DType dtype, const Shape& shape) {
  check_shape(context, shape);
  const int64_t bytes = product(shape) * element_size(dtype);
  check(bytes <= limit_ - spent_, context, dtype, shape, " takes ", bytes, " bytes",
        spent_ > 0 ? join({" on top of ", spent_}) : "", ", and max_bytes is ", limit_);
  spent_ += bytes;
}

Tensor read_elements(std::string_view context, StoredType type, const Shape& shape, const ReadBytes& read) {
  Tensor result = allocate(shape, type.dtype().value(), Device::cpu);
  std::byte* data = elements(result, Access::write).data();
  const int64_t bytes = result.numel() * type.size;
  read(data, bytes);
  if (type.is_big_endian && type.size > 1) {
    const int64_t word = type.kind == Kind::complex ? type.size / 2 : type.size;
    for (int64_t at = 0; at < bytes; at += word) std::reverse(data + at, data + at + word);
  }
  convert_in_place(context, type, data, static_cast<size_t>(result.numel()));
  return result;
}

void write_elements(const Tensor& tensor, const WriteBytes& write) {
  constexpr int64_t kPieceBytes = int64_t{4} << 20;
  const Tensor values = tensor.detach();
  const int64_t bytes = values.numel() * element_size(values.dtype());
  if (bytes <= kPieceBytes) {
    const Tensor piece = values.contiguous().to(Device::cpu);
    return write(elements(piece, Access::read).data(), bytes);
  }
  const int64_t rows = kPieceBytes / (bytes / values.size(0));
  for (int64_t row = 0; row < values.size(0); row += std::max<int64_t>(rows, 1))
    write_elements(rows > 0 ? values.slice(0, row, row + rows) : values[row], write);
}

}  // namespace ebb::detail
