#include <ebb/tensor/cpu/simd/butterflies.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/butterflies.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

template <class T>
struct Complex {
  using V = Pack<T>;

  HWY_INLINE Complex operator+(const Complex& z) const { return {re + z.re, im + z.im}; }
  HWY_INLINE Complex operator-(const Complex& z) const { return {re - z.re, im - z.im}; }
  HWY_INLINE Complex operator*(std::complex<T> root) const {
    return {mul_add(re, V(root.real()), im * V(-root.imag())), mul_add(im, V(root.real()), re * V(root.imag()))};
  }
  HWY_INLINE Complex plus(T factor, const Complex& z) const {
    return {mul_add(V(factor), z.re, re), mul_add(V(factor), z.im, im)};
  }
  HWY_INLINE Complex times_i() const { return {-im, re}; }

  V re, im;
};

/// The transform of the values that `load(j)` gives. `root(k)` is the radix's root of unity to the power of k.
template <class T, class Load, class Store, class Root>
HWY_INLINE void butterfly(int64_t radix, const Load& load, const Store& store, const Root& root) {
  using Z = Complex<T>;
  const Z first = load(0);
  if (radix == 2) {
    const Z second = load(1);
    store(0, first + second);
    store(1, first - second);
  } else if (radix == 4) {
    const Z even = first + load(2);
    const Z odd = load(1) + load(3);
    const Z straight = first - load(2);
    const Z turned = (load(1) - load(3)).times_i();
    store(0, even + odd);
    store(1, straight.plus(root(1).imag(), turned));
    store(2, even - odd);
    store(3, straight.plus(-root(1).imag(), turned));
  } else {
    // Values j and radix - j meet the same cosines, and opposite sines.
    std::array<Z, Fourier::kLargestRadix / 2 + 1> sums;
    std::array<Z, Fourier::kLargestRadix / 2 + 1> differences;
    Z total = first;
    for (int64_t j = 1; j <= radix / 2; ++j) {
      total = total + (sums[j] = load(j) + load(radix - j));
      differences[j] = (load(j) - load(radix - j)).times_i();
    }
    store(0, total);
    for (int64_t k = 1; k <= radix / 2; ++k) {
      Z by_cosines = first;
      Z by_sines{Pack<T>(0), Pack<T>(0)};
      for (int64_t j = 1, power = k; j <= radix / 2; ++j, power += power + k < radix ? k : k - radix) {
        by_cosines = by_cosines.plus(root(power).real(), sums[j]);
        by_sines = by_sines.plus(root(power).imag(), differences[j]);
      }
      store(k, by_cosines + by_sines);
      store(radix - k, by_cosines - by_sines);
    }
  }
}

/// kRadix is the pass's, or 0 for any.
template <int64_t kRadix, class T>
HWY_FLATTEN HWY_NOINLINE void run_radix(const FourierPass<T> p) {
  const int64_t radix = kRadix > 0 ? kRadix : p.radix;
  const int64_t block = p.repeats * p.element_stride;
  const auto root = [&](int64_t power) { return p.roots[power * p.steps * p.root_stride]; };
  for (int64_t step = 0; step < p.steps; ++step) {
    for (int64_t offset = 0; offset < block; offset += p.element_stride) {
      for_each_pack<T>(p.run, [&](auto io, int64_t at) HWY_ATTR {
        const T* from = p.source + step * block + offset + at;
        T* to = p.result + step * radix * block + offset + at;
        const auto load = [&](int64_t j) HWY_ATTR {
          return Complex<T>{io.load(from + j * p.steps * block), io.load(from + j * p.steps * block + p.imaginary)};
        };
        const auto store = [&](int64_t k, Complex<T> z) HWY_ATTR {
          if (k > 0 && step > 0) z = z * p.roots[k * step * p.root_stride];
          io.store(z.re, to + k * block);
          io.store(z.im, to + k * block + p.imaginary);
        };
        butterfly<T>(radix, load, store, root);
      });
    }
  }
}

template <class T>
void run_pass(const FourierPass<T>& pass) {
  if (pass.radix == 4) return run_radix<4>(pass);
  pass.radix == 2 ? run_radix<2>(pass) : run_radix<0>(pass);
}

template <class T>
HWY_FLATTEN void turn_run(const T* factors_re, const T* factors_im, T* re, T* im, int64_t count) {
  for_each_pack<T>(count, [&](auto io, int64_t i) HWY_ATTR {
    const Complex<T> z{io.load(re + i), io.load(im + i)};
    const Complex<T> w{io.load(factors_re + i), io.load(factors_im + i)};
    io.store(mul_add(z.re, w.re, -(z.im * w.im)), re + i);
    io.store(mul_add(z.re, w.im, z.im * w.re), im + i);
  });
}

template <class T>
constexpr auto kTurnRun = turn_run<T>;
template <class T>
constexpr void (*kRunPass)(const FourierPass<T>&) = run_pass<T>;

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
void run_butterflies(const FourierPass<T>& pass) {
  EBB_FOR_CURRENT_TARGET(kRunPass<T>)(pass);
}

template <class T>
void turn_by(const T* factors_re, const T* factors_im, T* re, T* im, int64_t count) {
  EBB_FOR_CURRENT_TARGET(kTurnRun<T>)(factors_re, factors_im, re, im, count);
}

template void turn_by(const float*, const float*, float*, float*, int64_t);
template void turn_by(const double*, const double*, double*, double*, int64_t);
template void run_butterflies(const FourierPass<float>&);
template void run_butterflies(const FourierPass<double>&);

}  // namespace ebb::detail::cpu
#endif
