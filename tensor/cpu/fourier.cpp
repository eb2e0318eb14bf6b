// Stockham's transform, whose passes go back and forth between two buffers and need no reordering. Many short rows go
// side by side, one in each lane. Any other row goes alone, if it can as the interleaved rows of every 8th or 16th
// point.

#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/blocks.hpp>
#include <ebb/tensor/cpu/simd/butterflies.hpp>
#include <ebb/tensor/primitives/roots_of_unity.hpp>

namespace ebb::detail::cpu {
namespace {

template <class T>
class FourierRun {
 public:
  FourierRun(const Fourier& fourier, const Operands& operands, Workspace& workspace)
      : fourier_(fourier), source_(operands[Fourier::source]), result_(operands[Fourier::result]), n_(fourier.length) {
    constexpr int64_t kLongestSideBySide = 4096;
    is_interleaved_ = n_ % kLanes == 0 && n_ >= kLanes * kLanes;
    width_ = !is_interleaved_ && n_ <= kLongestSideBySide && source_.shape[0] >= kLanes / 4 ? kLanes : 1;
    // Parts that lie a multiple of the page size apart would compete for the same places in the cache.
    imaginary_ = width_ > 1 ? width_ : round_up(n_, kLanes) + 5 * kLanes;
    stride_ = width_ > 1 ? 2 * width_ : 1;
    roots_ = workspace.reserve<std::complex<T>>(n_);
    const RootsOfUnity root(n_, fourier.sign, workspace.reserve<std::complex<double>>(RootsOfUnity::table_size(n_)));
    for (int64_t k = 0; 2 * k <= n_; ++k) {
      roots_[k] = std::complex<T>(root(k));
      if (k > 0) roots_[n_ - k] = std::conj(roots_[k]);
    }
    if (!is_interleaved_) return;
    turns_ = workspace.reserve<T>(2 * n_);
    for (int64_t i = 0; i < n_; ++i) {
      turns_[i] = roots_[i / kLanes * (i % kLanes)].real();
      turns_[n_ + i] = roots_[i / kLanes * (i % kLanes)].imag();
    }
  }

  void run(Workspace& workspace) const {
    const int64_t rows = source_.shape[0];
    const int64_t tasks = ceil_div(rows, width_);
    const int64_t size = width_ > 1 ? n_ * stride_ + 3 * kLanes : 2 * imaginary_;
    const int threads = threads_for(5 * rows * n_, tasks);
    T* scratch = workspace.reserve<T>(2 * size * threads);
    parallel_for(tasks, threads, [&](Range range, int thread) {
      T* buffer = scratch + 2 * size * thread;
      for (int64_t task = range.begin; task < range.end; ++task) {
        const Range own{task * width_, std::min((task + 1) * width_, rows)};
        if (own.size() < width_ || source_.rank() == 2 || source_.shape[1] < n_) std::fill_n(buffer, size, T{0});
        load(own, buffer);
        if (fourier_.one_sided == Fourier::Side::source) scale(buffer, {1, (n_ + 1) / 2}, 2);
        T* values = transformed(buffer, buffer + size);
        if (fourier_.one_sided == Fourier::Side::result) scale(values, {1, (n_ + 1) / 2}, 2);
        if (fourier_.scale != 1) scale(values, {0, result_.shape[1]}, static_cast<T>(fourier_.scale));
        store(values, own);
      }
    });
  }

 private:
  static constexpr int64_t kLanes = 64 / sizeof(T);

  static int64_t parts_of(const Array& array) { return array.rank() - 1; }

  void load(Range rows, T* buffer) const {
    const T* from = source_.as<T>() + rows.begin * source_.strides[0];
    const int64_t count = source_.shape[1];
    const int64_t step = source_.strides[1];
    if (width_ == 1) return copy_({from, 1, step}, parts_of(source_), count, buffer, imaginary_);
    if (parts_of(source_) == 2 && step == 2)
      return copy_({from, 1, source_.strides[0]}, 2 * count, rows.size(), buffer, width_);
    for (int64_t part = 0; part < parts_of(source_); ++part)
      copy_({from + part, step, source_.strides[0]}, count, rows.size(), buffer + part * imaginary_, stride_);
  }

  void store(const T* values, Range rows) const {
    const int64_t count = result_.shape[1];
    const int64_t length = count * parts_of(result_);
    T* to = result_.as<T>() + rows.begin * length;
    if (width_ > 1) {
      constexpr int64_t kWays = 4;  // more rows whose length is a power of two would push each other out of the cache
      for (int64_t row = 0; row < rows.size(); row += kWays)
        copy_({values + row, 1, stride_ / parts_of(result_)}, std::min(kWays, rows.size() - row), length,
              to + row * length, length);
      return;
    }
    if (parts_of(result_) == 1) return copy_({values, 0, 1}, 1, count, to, count);
    for (int64_t k = 0; k < count; ++k) {
      to[2 * k] = values[k];
      to[2 * k + 1] = values[k + imaginary_];
    }
  }

  void scale(T* values, Range range, T factor) const {
    for (int64_t i = range.begin * stride_; i < range.end * stride_; ++i) values[i] *= factor;
    for (int64_t i = range.begin; i < range.end && width_ == 1; ++i) values[i + imaginary_] *= factor;
  }

  /// Whichever of the two buffers has the result.
  T* transformed(T* values, T* spare) const {
    if (!is_interleaved_) return after_passes(values, spare, {1, n_}, width_);
    const int64_t points = n_ / kLanes;
    if (after_passes(values, spare, {1, points}, kLanes) == spare) std::swap(values, spare);
    turn_by(turns_, turns_ + n_, values, values + imaginary_, n_);
    for (const int64_t part : {int64_t{0}, imaginary_})
      copy_({values + part, 1, kLanes}, kLanes, points, spare + part, points);
    return after_passes(spare, values, {points, n_}, 1);
  }

  /// Takes the transforms of `lanes` rows from the first of the `lengths` to the second.
  T* after_passes(T* values, T* spare, Range lengths, int64_t lanes) const {
    for (int64_t done = lengths.begin, radix = 1; done < lengths.end; done *= radix) {
      const int64_t left = lengths.end / done;
      radix = left % 4 == 0 ? 4 : 2;
      while (left % radix != 0) ++radix;
      run_butterflies<T>({.source = values,
                          .result = spare,
                          .radix = radix,
                          .steps = left / radix,
                          .repeats = width_ > 1 ? done : 1,
                          .run = width_ > 1 ? lanes : done * lanes,
                          .element_stride = width_ > 1 ? stride_ : done * lanes,
                          .imaginary = imaginary_,
                          .roots = roots_,
                          .root_stride = n_ / left});
      std::swap(values, spare);
    }
    return values;
  }

  const Fourier& fourier_;
  const Array &source_, &result_;
  int64_t n_;
  int64_t width_;               // how many rows go side by side
  int64_t stride_, imaginary_;  // in a buffer: from one point to the next, and from its real part to the other
  bool is_interleaved_;
  std::complex<T>* roots_;
  T* turns_ = nullptr;  // what joins the interleaved transforms: the real parts, and then the others
  CopyBlock copy_ = block_copier(sizeof(T));
};

}  // namespace

void run(const Fourier& fourier, const Operands& operands, Workspace& workspace) {
  if (operands[Fourier::result].numel() == 0) return;
  visit_float(operands[Fourier::result].dtype,
              [&]<class T>(T) { FourierRun<T>(fourier, operands, workspace).run(workspace); });
}

}  // namespace ebb::detail::cpu
