#pragma once

// From strided, broadcast matrices to the arguments of a GPU's BLAS, which is column-major.

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/core/loop.hpp>

namespace ebb::detail {

/// A matrix in BLAS's terms.
struct BlasMatrix {
  /// Only for a device with pointers.
  std::byte* data() const { return address.pointer(); }

  Address address;
  bool is_transposed;
  int64_t leading;       // the distance between the columns as they are stored
  int64_t increment;     // between the elements, if it is a vector
  int64_t batch_stride;  // 0 where it broadcasts
};

enum class Routine : uint8_t { gemm, gemv, ger, dot };

/// C [m, n] = alpha A [m, k] B [k, n] + beta C. To have C lie by columns, A may be the second factor, transposed.
struct GemmPlan {
  Routine routine;
  int64_t m, n, k;
  BlasMatrix a, b, c;
  /// The longest run of the batch that has one stride in each operand.
  int64_t batch;
  /// The rest of the batch: the offsets into a, b and c of each call.
  Loop calls;
};

/// A factor of a Gemm, with its last two dimensions swapped if that is asked for.
Array as_multiplied(Array factor, bool is_transposed);

/// Whether BLAS can read the last two dimensions of `factor` as they lie.
bool suits_blas(const Array& factor);

/// A result that lies by rows, or is one, is computed as its transpose, with the factors swapped.
bool is_computed_transposed(const Array& result);

/// The factors must suit BLAS, the result's matrices must be dense, and none may be empty.
GemmPlan plan_gemm(const Array& first, const Array& second, const Array& result, double alpha, double beta);

/// Whether the calls would take longer to queue than copies, of a modest size, that make them one.
bool is_fragmented(const GemmPlan& plan, DType dtype);
/// The shape of such a copy: that of `factor`, with the whole batch of `result`.
Shape with_batch_of(const Array& result, const Array& factor);

}  // namespace ebb::detail
