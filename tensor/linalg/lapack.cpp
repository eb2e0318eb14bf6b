#include <algorithm>
#include <cmath>
#include <complex>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/linalg/batches.hpp>
#include <ebb/tensor/linalg/lapack.hpp>
#include <ebb/tensor/primitives/linalg_routines.hpp>

// lapack.h would otherwise use C's complex types.
// NOLINTBEGIN(readability-identifier-naming)
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
// NOLINTEND(readability-identifier-naming)
#include <lapack.h>

/// Calls the f32 or the f64 form of a routine, whichever T is.
#define EBB_LAPACK(routine, ...)          \
  if constexpr (std::same_as<T, float>) { \
    LAPACK_s##routine(__VA_ARGS__);       \
  } else {                                \
    LAPACK_d##routine(__VA_ARGS__);       \
  }

namespace ebb::detail::lapack {
namespace {

using namespace routine;

/// A matrix whose columns lie one after the other. Its sizes are members because Fortran takes their addresses.
template <class T>
struct Matrix {
  explicit Matrix(const Array& array)
      : data(array.as<T>()), rows(static_cast<int>(array.shape[0])), columns(static_cast<int>(array.shape[1])) {}

  T& operator()(int64_t row, int64_t column) const { return data[row + column * rows]; }
  void set_identity() const {
    std::fill_n(data, int64_t{rows} * columns, 0);
    for (int i = 0; i < std::min(rows, columns); ++i) (*this)(i, i) = 1;
  }

  T* data;
  int rows, columns;
  int leading = std::max(rows, 1);
};

/// One position of the batch.
class Item {
 public:
  Item(const Linalg& call, const Shape& batch, int64_t position, Workspace& workspace)
      : call_(call), batch_(batch), position_(position), workspace_(workspace) {}

  Array of(const Array& whole) const { return item_at(whole, batch_.size(), position_); }

  template <class T>
  Matrix<T> copied(const Array& source, const Array& destination) const {
    cpu::copy(of(source), of(destination));
    return Matrix<T>(of(destination));
  }
  /// For routines that destroy their input. The copy may have room for more columns.
  Array scratch_copy(const Array& source, int64_t columns = 0) const {
    const Array matrix = of(source);
    Array copy = reserve_array(workspace_, matrix.dtype, {matrix.shape[0], std::max(matrix.shape[1], columns)}, {1, 0});
    copy.shape = matrix.shape;
    cpu::copy(matrix, copy);
    return copy;
  }
  template <class T>
  T* reserve(int64_t count) const {
    return workspace_.reserve<T>(count);
  }

  /// Calls `routine(work, &size)` to ask how much memory it wants, and again with that.
  template <class T, class Routine>
  void with_work(const Routine& routine) const {
    T wanted = 0;
    int size = -1;
    routine(&wanted, &size);
    // A float may have been rounded down.
    size = static_cast<int>(std::min<double>(std::nextafter(wanted, 2 * wanted) + 1, std::numeric_limits<int>::max()));
    routine(reserve<T>(size), &size);
  }

  template <class... Parts>
  void check(bool holds, const Parts&... problem) const {
    if (!holds) fail(call_.name, matrix_at(batch_, position_), " ", problem...);
  }
  /// LAPACK's iterations may not end on anything else. `triangle` is 'U', 'L', or 'A' for all.
  template <class T>
  void check_finite(const Matrix<T>& a, char triangle) const {
    for (int j = 0; j < a.columns; ++j) {
      const T* column = a.data + int64_t{j} * a.rows;
      check(std::all_of(column + (triangle == 'L' ? j : 0), column + (triangle == 'U' ? j + 1 : a.rows),
                        [](T value) { return std::isfinite(value); }),
            "has NaN or an infinity");
    }
  }

 private:
  const Linalg& call_;
  const Shape& batch_;
  int64_t position_;
  Workspace& workspace_;
};

/// Calls `body(T{}, item)` for each matrix of the first input.
template <class Body>
void for_each_matrix(const Linalg& call, const Operands& operands, Workspace& workspace, const Body& body) {
  const Shape batch = batch_of(operands.inputs.front()->shape);
  for (int64_t position = 0; position < product(batch); ++position) {
    visit_float(operands.inputs.front()->dtype, [&](auto type) { body(type, Item(call, batch, position, workspace)); });
    workspace.clear();
  }
}

}  // namespace

void lu(const Linalg& call, const Operands& operands, Workspace& workspace) {
  for_each_matrix(call, operands, workspace, [&]<class T>(T, const Item& item) {
    const Matrix<T> a = item.copied<T>(operands[Lu::a], operands[Lu::factors]);
    EBB_LAPACK(getrf, &a.rows, &a.columns, a.data, &a.leading, item.of(operands[Lu::pivots]).as<int>(),
               item.of(operands[Lu::status]).as<int>());
  });
}

void lu_solve(const Linalg& call, const Operands& operands, Workspace& workspace) {
  for_each_matrix(call, operands, workspace, [&]<class T>(T, const Item& item) {
    const Matrix<T> x = item.copied<T>(operands[LuSolve::b], operands[LuSolve::x]);
    const Matrix<T> factors(item.of(operands[LuSolve::factors]));
    int status = 0;
    EBB_LAPACK(getrs, call.transposed ? "T" : "N", &x.rows, &x.columns, factors.data, &factors.leading,
               item.of(operands[LuSolve::pivots]).as<int>(), x.data, &x.leading, &status);
  });
}

void solve_triangular(const Linalg& call, const Operands& operands, Workspace& workspace) {
  for_each_matrix(call, operands, workspace, [&]<class T>(T, const Item& item) {
    const Matrix<T> x = item.copied<T>(operands[SolveTriangular::b], operands[SolveTriangular::x]);
    const Matrix<T> a(item.of(operands[SolveTriangular::a]));
    int status = 0;
    EBB_LAPACK(trtrs, call.upper ? "U" : "L", call.transposed ? "T" : "N", call.unitriangular ? "U" : "N", &x.rows,
               &x.columns, a.data, &a.leading, x.data, &x.leading, &status);
    item.check(status == 0, "is singular");
  });
}

void cholesky(const Linalg& call, const Operands& operands, Workspace& workspace) {
  for_each_matrix(call, operands, workspace, [&]<class T>(T, const Item& item) {
    const Matrix<T> a = item.copied<T>(operands[Cholesky::a], operands[Cholesky::l]);
    item.check_finite(a, 'L');
    int status = 0;
    EBB_LAPACK(potrf, "L", &a.rows, a.data, &a.leading, &status);
    item.check(status == 0, "is not positive definite, from its leading minor of order ", status, " on");
    for (int j = 1; j < a.columns; ++j) std::fill_n(&a(0, j), j, 0);
  });
}

void qr(const Linalg& call, const Operands& operands, Workspace& workspace) {
  for_each_matrix(call, operands, workspace, [&]<class T>(T, const Item& item) {
    const Matrix<T> r(item.of(operands[Qr::r]));
    const Matrix<T> a(item.scratch_copy(operands[Qr::a], r.rows));
    int reflectors = std::min(a.rows, a.columns);
    T* scales = item.reserve<T>(reflectors);
    int status = 0;
    if (a.rows == 0) return;
    item.with_work<T>([&](T* work, int* size) {
      EBB_LAPACK(geqrf, &a.rows, &a.columns, a.data, &a.leading, scales, work, size, &status);
    });
    for (int j = 0; j < r.columns; ++j) {
      for (int i = 0; i < r.rows; ++i) r(i, j) = i <= j ? a(i, j) : 0;
    }
    if (operands[Qr::q] == nullptr) return;
    const Matrix<T> q(item.of(*operands[Qr::q]));
    item.with_work<T>([&](T* work, int* size) {
      EBB_LAPACK(orgqr, &q.rows, &q.columns, &reflectors, a.data, &a.leading, scales, work, size, &status);
    });
    std::copy_n(a.data, int64_t{q.rows} * q.columns, q.data);
  });
}

void eigh(const Linalg& call, const Operands& operands, Workspace& workspace) {
  for_each_matrix(call, operands, workspace, [&]<class T>(T, const Item& item) {
    const bool has_vectors = operands[Eigh::vectors] != nullptr;
    const Matrix<T> a = has_vectors ? item.copied<T>(operands[Eigh::a], *operands[Eigh::vectors])
                                    : Matrix<T>(item.scratch_copy(operands[Eigh::a]));
    const char triangle = call.upper ? 'U' : 'L';
    item.check_finite(a, triangle);
    int integer_count = 3 + 5 * a.rows;
    int* integers = item.reserve<int>(integer_count);
    int status = 0;
    item.with_work<T>([&](T* work, int* size) {
      EBB_LAPACK(syevd, has_vectors ? "V" : "N", &triangle, &a.rows, a.data, &a.leading,
                 item.of(operands[Eigh::values]).as<T>(), work, size, integers, &integer_count, &status);
    });
    item.check(status == 0, "did not converge");
  });
}

void leading_eigh(const Linalg& call, const Operands& operands, Workspace& workspace) {
  for_each_matrix(call, operands, workspace, [&]<class T>(T, const Item& item) {
    const Matrix<T> a(item.scratch_copy(operands[Eigh::a]));
    item.check_finite(a, 'L');
    const Matrix<T> vectors(item.of(*operands[Eigh::vectors]));
    const int first = a.rows - vectors.columns + 1;
    const int integer_count = 10 * a.rows;
    const T unset = 0;
    T* values = item.reserve<T>(a.rows);
    int* supports = item.reserve<int>(int64_t{2} * a.rows);
    int* integers = item.reserve<int>(integer_count);
    int found = 0;
    int status = 0;
    item.with_work<T>([&](T* work, int* size) {
      EBB_LAPACK(syevr, "V", "I", "L", &a.rows, a.data, &a.leading, &unset, &unset, &first, &a.rows, &unset, &found,
                 values, vectors.data, &vectors.leading, supports, work, size, integers, &integer_count, &status);
    });
    item.check(status == 0 && found == vectors.columns, "did not converge");
    std::copy_n(values, found, item.of(operands[Eigh::values]).as<T>());
  });
}

void svd(const Linalg& call, const Operands& operands, Workspace& workspace) {
  for_each_matrix(call, operands, workspace, [&]<class T>(T, const Item& item) {
    const Matrix<T> a(item.scratch_copy(operands[Svd::a]));
    item.check_finite(a, 'A');
    const bool has_vectors = operands[Svd::u] != nullptr;
    const Matrix<T> u = has_vectors ? Matrix<T>(item.of(*operands[Svd::u])) : a;  // else not looked at
    const Matrix<T> vh = has_vectors ? Matrix<T>(item.of(*operands[Svd::vh])) : a;
    if (a.rows == 0 || a.columns == 0) {
      u.set_identity();
      vh.set_identity();
      return;
    }
    const char* job = u.columns == a.rows && vh.rows == a.columns ? "A" : "S";
    int* integers = item.reserve<int>(int64_t{8} * std::min(a.rows, a.columns));
    int status = 0;
    item.with_work<T>([&](T* work, int* size) {
      EBB_LAPACK(gesdd, has_vectors ? job : "N", &a.rows, &a.columns, a.data, &a.leading,
                 item.of(operands[Svd::s]).as<T>(), u.data, &u.leading, vh.data, &vh.leading, work, size, integers,
                 &status);
    });
    item.check(status == 0, "did not converge");
  });
}

}  // namespace ebb::detail::lapack
