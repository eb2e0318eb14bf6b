#pragma once

#include <bit>
#include <complex>
#include <cstdint>
#include <numbers>

namespace ebb::detail {

/// The powers of e^(sign 2πi / n). Each is a product of two from short tables, which takes far fewer sines.
class RootsOfUnity {
 public:
  static int64_t table_size(int64_t n) { return int64_t{2} << bits_for(n); }

  /// With room for table_size(n) numbers.
  RootsOfUnity(int64_t n, int sign, std::complex<double>* tables)
      : n_(n), bits_(bits_for(n)), fine_(tables), coarse_(tables + table_size(n) / 2) {
    const auto root = [&](int64_t power) {
      const double turns = static_cast<double>(2 * power > n ? power - n : power) / static_cast<double>(n);
      return std::polar(1.0, sign * 2 * std::numbers::pi * turns);
    };
    for (int64_t i = 0; i < table_size(n) / 2; ++i) fine_[i] = root(i);
    for (int64_t i = 0; i << bits_ < n; ++i) coarse_[i] = root(i << bits_);
  }

  /// For a power below n. One that lies on an axis is exact, so that terms cancel.
  std::complex<double> operator()(int64_t power) const {
    const std::complex<double> root = coarse_[power >> bits_] * fine_[power & ((int64_t{1} << bits_) - 1)];
    const bool is_on_axis = 4 * power == n_ || 2 * power == n_ || 4 * power == 3 * n_;
    return is_on_axis ? std::complex(std::round(root.real()), std::round(root.imag())) : root;
  }

 private:
  static int bits_for(int64_t n) { return (static_cast<int>(std::bit_width(static_cast<uint64_t>(n))) + 1) / 2; }

  int64_t n_;
  int bits_;
  std::complex<double>*fine_, *coarse_;
};

}  // namespace ebb::detail
