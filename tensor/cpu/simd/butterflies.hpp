#pragma once

#include <complex>
#include <cstdint>

namespace ebb::detail::cpu {

/// One pass of Stockham's transform. An element is `run` contiguous real parts, with the imaginary ones `imaginary`
/// further on. The source is [radix, steps, repeats] of them, and the result [steps, radix, repeats].
template <class T>
struct FourierPass {
  const T* source;
  T* result;
  int64_t radix, steps, repeats;
  int64_t run, element_stride, imaginary;
  /// roots[k × root_stride] is the (radix × steps)-th root of unity to the power of k.
  const std::complex<T>* roots;
  int64_t root_stride;
};

/// For a radix of 2 or 4, or an odd one up to Fourier::kLargestRadix.
template <class T>
void run_butterflies(const FourierPass<T>& pass);

/// Multiplies complex numbers in place, whose parts lie apart.
template <class T>
void turn_by(const T* factors_re, const T* factors_im, T* re, T* im, int64_t count);

}  // namespace ebb::detail::cpu
