#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/gemm/small_product.hpp>
#include <ebb/tensor/cpu/gemm/vector_multiplier.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/widening.hpp>

namespace ebb::detail::cpu {
namespace {

/// The stride along a negative `dim`, which is 0 where the array broadcasts.
int64_t stride_of(const Array& array, int64_t dim) {
  return dim >= -array.rank() && array.shape[dim] != 1 ? array.strides[dim] : 0;
}

/// The last two dimensions of an array, broadcast. One of size 1 counts as contiguous.
struct Matrix {
  static Matrix of(const Array& array, int64_t rows, int64_t columns) {
    return {&array, rows, columns, rows == 1 ? 1 : stride_of(array, -2), columns == 1 ? 1 : stride_of(array, -1)};
  }
  Matrix transposed() const { return {array, columns, rows, column_stride, row_stride}; }

  const Array* array;
  int64_t rows, columns, row_stride, column_stride;
};

/// C = A B + addend.
struct Problem {
  Matrix a, b, c, addend;
  bool has_addend;
  bool is_flipped = false;

  Problem transposed() const {
    return {b.transposed(), a.transposed(), c.transposed(), addend.transposed(), has_addend, !is_flipped};
  }
};

/// Roughly the cycles that this way round takes. A is read as it lies, B is packed, and C is stored by rows.
template <class T>
double cost(const Problem& p) {
  const auto m = static_cast<double>(p.c.rows);
  const auto n = static_cast<double>(p.c.columns);
  const auto k = static_cast<double>(p.a.columns);
  const int64_t lanes = tile_kernels<T>().lanes;
  if (VectorMultiplier<T>::suits(p.c.rows, p.a.columns, p.a.row_stride, p.a.column_stride, p.c.columns)) {
    return m * n * (0.6 * k / static_cast<double>(lanes) + 2);
  }
  const bool stores_directly = p.c.column_stride == 1 && p.addend.column_stride == 1 && p.c.columns >= lanes;
  return 0.5 * m * k * static_cast<double>(ceil_div(p.c.columns, lanes)) +
         k * n * (p.b.column_stride == 1 ? 0.25 : 0.6) + m * k * (p.a.column_stride == 1 ? 0.05 : 0.3) +
         (stores_directly ? 0 : 2 * m * n * (1 + k / 512));
}

/// The cheaper way round.
template <class T>
Problem problem_for(const Gemm& gemm, const Operands& operands) {
  const Array& result = operands[Gemm::result];
  const bool has_addend = operands[Gemm::addend] != nullptr && gemm.beta.real() != 0;
  // An empty sum is that of one product of zeros, which leaves the addend to the usual path.
  static T zero = 0;
  static const Array zeros{reinterpret_cast<std::byte*>(&zero), dtype_of<T>()};
  const int64_t depth = operands[Gemm::a].shape[gemm.transposes_a ? -2 : -1];
  const bool is_empty = depth == 0 || gemm.alpha.real() == 0;  // as in BLAS, that reads no factor
  const int64_t m = result.shape[-2];
  const int64_t n = result.shape[-1];
  const int64_t k = is_empty ? 1 : depth;
  const auto factor = [&](Input input, bool is_transposed, int64_t rows, int64_t columns) {
    const Array& array = is_empty ? zeros : operands[input];
    return is_transposed ? Matrix::of(array, columns, rows).transposed() : Matrix::of(array, rows, columns);
  };
  const Problem given{factor(Gemm::a, gemm.transposes_a, m, k), factor(Gemm::b, gemm.transposes_b, k, n),
                      Matrix::of(result, m, n), Matrix::of(has_addend ? *operands[Gemm::addend] : result, m, n),
                      has_addend};
  // Where nothing has to be transposed, the other way round cannot be cheaper.
  if (given.b.column_stride == 1 && given.c.column_stride == 1 && given.addend.column_stride == 1 &&
      given.a.column_stride == 1 && m > 1 && n % tile_kernels<T>().lanes == 0) {
    return given;
  }
  const Problem flipped = given.transposed();
  return cost<T>(flipped) < cost<T>(given) ? flipped : given;
}

template <class T>
Finish<T> finish_for(const Gemm& gemm, const Problem& p, const T* addend = nullptr) {
  return {.alpha = scalar_as<T>(gemm.alpha),
          .addend = addend,
          .addend_row_stride = p.addend.row_stride,
          .addend_column_stride = p.addend.column_stride,
          .beta = scalar_as<T>(gemm.beta)};
}

/// One that is over before a second thread could help, and that planning would make markedly slower.
template <class T>
bool is_small(const Problem& p) {
  constexpr int64_t kMostMultiplications = int64_t{64} * 64 * 64;
  return p.c.array->rank() == 2 && p.a.columns <= kSmallDepth &&
         p.c.rows * p.c.columns <= kMostMultiplications / p.a.columns && p.c.columns >= tile_kernels<T>().lanes &&
         p.c.column_stride == 1 && p.addend.column_stride == 1 && p.b.row_stride != 0;
}

template <class T>
class SmallGemm final : public Kernel {
 public:
  SmallGemm(const Gemm& gemm, const Problem& problem, const Operands& operands, std::unique_ptr<Epilogue> own = nullptr)
      : gemm_(gemm), problem_(problem), operands_(operands), own_epilogue_(std::move(own)), multiplier_(as_it_lies()) {}

  void run(Workspace& workspace) const override {
    SmallProduct<T> product = as_it_lies();
    if (const Array* prepared = operands_[Gemm::packed]) {
      product.b = {prepared->as<T>(), kPacked};
    } else if (const Matrix& b = problem_.b; b.column_stride != 1) {
      T* packed = workspace.reserve<T>(multiplier_.panels().width() * b.rows);
      multiplier_.panels().pack({product.b.data, b.rows, b.columns, b.row_stride, b.column_stride}, packed);
      product.b = {packed, kPacked};
    }
    multiplier_.run(product);
    if (operands_.epilogue != nullptr) operands_.epilogue->run_all();
  }

 private:
  SmallProduct<T> as_it_lies() const {
    const Problem& p = problem_;
    return {.size = {p.c.rows, p.c.columns, p.a.columns},
            .a = {p.a.array->as<T>(), p.a.row_stride, p.a.column_stride},
            .b = {p.b.array->as<T>(), p.b.row_stride},
            .c = {p.c.array->as<T>(), p.c.row_stride},
            .finish = finish_for<T>(gemm_, p, p.has_addend ? p.addend.array->as<T>() : nullptr)};
  }

  const Gemm& gemm_;
  Problem problem_;
  Operands operands_;
  std::unique_ptr<Epilogue> own_epilogue_;
  SmallMultiplier<T> multiplier_;
};

template <class T>
Product<T> product_for(const Gemm& gemm, const Problem& problem, const Operands& operands) {
  const auto& [a, b, c, addend, has_addend, is_flipped] = problem;
  const Array& result = *c.array;
  const Array* packed = operands[Gemm::packed];
  Product<T> product{.a = *a.array,
                     .a_rows = Loop(a.rows, a.row_stride),
                     .a_depth = Loop(a.columns, a.column_stride),
                     .b = *b.array,
                     .columns = b.columns,
                     .b_depth_stride = b.row_stride,
                     .b_column_stride = b.column_stride,
                     .c = result,
                     .c_rows = Loop(c.rows, c.row_stride),
                     .c_column_stride = c.column_stride,
                     .addend = has_addend ? addend.array : nullptr,
                     .finish = finish_for<T>(gemm, problem),
                     .in_bf16 = gemm.in_bf16 || (a.array->dtype == DType::bf16 && b.array->dtype == DType::bf16),
                     .batch = Loop(),
                     .packed_b = data_or_null<T>(packed),
                     .epilogue = operands.epilogue};
  for (int64_t dim = -3; dim >= -result.rank(); --dim) {
    const auto stride = [dim](const Matrix& matrix) { return stride_of(*matrix.array, dim); };
    product.batch.nest(result.shape[dim], {stride(a), stride(b), stride(c), stride(addend)});
  }
  return product;
}

/// `count` neighbouring items of the batch. The problem is a copy, which the stores cannot alias.
template <class T>
void multiply_plainly(const Problem p, const Product<T>& product, Offsets at, int64_t count) {
  const Finish<T> finish = product.finish;
  const T* a = product.a.template as<T>();
  const T* b = product.b.template as<T>();
  const T* terms = product.addend.template as<T>();
  T* c = product.c.template as<T>();
  const auto element = [](const Matrix& m, int64_t row, int64_t column) {
    return row * m.row_stride + column * m.column_stride;
  };
  for (; count > 0; --count) {
    for (int64_t i = 0; i < p.c.rows; ++i) {
      for (int64_t j = 0; j < p.c.columns; ++j) {
        T sum = 0;
        for (int64_t k = 0; k < p.a.columns; ++k)
          sum += a[at[kA] + element(p.a, i, k)] * b[at[kB] + element(p.b, k, j)];
        const T addend = p.has_addend ? finish.beta * terms[at[kAddend] + element(p.addend, i, j)] : 0;
        c[at[kC] + element(p.c, i, j)] = finish.alpha * sum + addend;
      }
    }
    std::ranges::transform(at, product.batch.strides(0), at.begin(), std::plus());
  }
}

/// A batch of matrices that fill no tile, such as 3×3 rotations, for which the three plain loops are quicker.
bool are_tiny(const Problem& p) {
  constexpr int64_t kMostMultiplications = 128;
  const int64_t results = p.c.rows * p.c.columns;
  return p.c.array->numel() > results && p.a.columns <= kMostMultiplications / results;
}

template <class T>
void multiply_tiny(const Problem& p, const Product<T>& product) {
  const int64_t count = product.batch.count();
  parallel_for(count, threads_for(2 * p.c.array->numel() * p.a.columns, count), [&](Range range, int) {
    product.batch.for_each_run(range,
                               [&](const Offsets& at, int64_t length) { multiply_plainly(p, product, at, length); });
  });
  if (product.epilogue != nullptr) product.epilogue->run_all();
}

/// Rounds a dense f32 result to bf16 before the job's own epilogue.
class RoundingEpilogue final : public Epilogue {
 public:
  explicit RoundingEpilogue(const Operands& operands) : result_(operands[Gemm::result]), next_(operands.epilogue) {}

  void run(Range positions) const override {
    round_(result_.as<float>() + positions.begin, result_.as<float>() + positions.begin, positions.size());
    if (next_ != nullptr) next_->run(positions);
  }
  void run_all() const override {
    const int64_t count = result_.numel();
    parallel_for(count, threads_for(count / 4, count), [&](Range range, int) { run(range); });
  }

 private:
  const Array& result_;
  const Epilogue* next_;
  decltype(HalfKernels::round) round_ = half_kernels(DType::bf16).round;
};

DType dtype_of_sums(DType result) { return element_size(result) == 1 ? DType::i32 : widened(result); }

bool has_one_dtype(const Gemm& gemm, const Operands& operands, DType dtype) {
  const auto has_it = [&](const Array* array) { return array == nullptr || array->dtype == dtype; };
  return !gemm.in_bf16 && has_it(&operands[Gemm::a]) && has_it(&operands[Gemm::b]) && has_it(operands[Gemm::addend]) &&
         has_it(&operands[Gemm::result]);
}

/// With a depth of 1 there is nothing to add up, and a large product is bound by writing its result.
bool try_as_outer_product(const Gemm& gemm, const Operands& operands, Workspace& workspace) {
  constexpr int64_t kLarge = 65'536;
  const Array& result = operands[Gemm::result];
  if (operands[Gemm::a].shape[gemm.transposes_a ? -2 : -1] != 1 || result.numel() < kLarge ||
      operands[Gemm::addend] != nullptr || gemm.alpha.real() != 1 || !has_one_dtype(gemm, operands, result.dtype)) {
    return false;
  }
  const auto as_used = [](Array factor, bool is_transposed) {
    if (is_transposed) std::swap(factor.shape[-2], factor.shape[-1]);
    if (is_transposed) std::swap(factor.strides[-2], factor.strides[-1]);
    return factor;
  };
  const Array column = as_used(operands[Gemm::a], gemm.transposes_a);
  const Array row = as_used(operands[Gemm::b], gemm.transposes_b);
  run(Map{MapOp::mul, result.dtype}, {{&column, &row}, {&result}}, workspace);
  if (operands.epilogue != nullptr) operands.epilogue->run_all();
  return true;
}

}  // namespace

void run(const Gemm& gemm, const Operands& operands, Workspace& workspace) {
  if (operands[Gemm::result].numel() == 0 || try_as_outer_product(gemm, operands, workspace)) return;
  visit_dtype(dtype_of_sums(operands[Gemm::result].dtype), [&]<class T>(T) {
    if constexpr (sizeof(T) >= 4) {
      const Problem problem = problem_for<T>(gemm, operands);
      const bool is_plain = has_one_dtype(gemm, operands, dtype_of<T>());
      if constexpr (std::floating_point<T>) {
        if (is_plain && is_small<T>(problem)) return SmallGemm<T>(gemm, problem, operands).run(workspace);
      }
      if (gemm.in_bf16 && operands[Gemm::result].dtype == DType::f32) {
        const RoundingEpilogue rounding(operands);
        return multiply(product_for<T>(gemm, problem, {operands.inputs, operands.outputs, &rounding}), workspace);
      }
      if (!are_tiny(problem) || gemm.in_bf16) return multiply(product_for<T>(gemm, problem, operands), workspace);
      if (is_plain) return multiply_tiny(problem, product_for<T>(gemm, problem, operands));
      run_widened(gemm, operands, workspace);
    }
  });
}

std::unique_ptr<Kernel> specialize_product(const Job& job) {
  const auto& gemm = std::get<Gemm>(job.primitive);
  const Array& result = job.operands[Gemm::result];
  if ((result.dtype != DType::f32 && result.dtype != DType::f64) || result.numel() == 0) return nullptr;
  return visit_float(result.dtype, [&]<class T>(T) -> std::unique_ptr<Kernel> {
    auto [epilogue, operands] = split_off_epilogue(job);
    const Problem problem = problem_for<T>(gemm, operands);
    if (!is_small<T>(problem) || !has_one_dtype(gemm, operands, result.dtype)) return nullptr;
    return std::make_unique<SmallGemm<T>>(gemm, problem, operands, std::move(epilogue));
  });
}

std::optional<Packing> packing_for(const Gemm& gemm, const Operands& operands) {
  const Array& result = operands[Gemm::result];
  const bool is_empty = result.numel() == 0 || operands[Gemm::a].numel() == 0 || gemm.alpha.real() == 0;
  if (is_empty || !is_floating_point(result.dtype)) return {};
  return visit_float(widened(result.dtype), [&]<class T>(T) -> std::optional<Packing> {
    const Problem problem = problem_for<T>(gemm, operands);
    if (are_tiny(problem)) return {};
    const bool is_transposed = problem.is_flipped ? !gemm.transposes_a : gemm.transposes_b;
    return packing_of_b(product_for<T>(gemm, problem, operands), problem.is_flipped ? Gemm::a : Gemm::b,
                        is_transposed ? PackedFormat::transposed_panels : PackedFormat::panels);
  });
}

}  // namespace ebb::detail::cpu
