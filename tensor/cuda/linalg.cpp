// Batched LU through cuBLAS, which works in place on lists of column-major matrices.

#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cuda/blas.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/library_status.hpp>
#include <ebb/tensor/primitives/linalg_routines.hpp>

namespace ebb::detail::cuda {
namespace {

using namespace routine;

/// Calls `call(first, count)` for each piece of the batch.
template <class Call>
void in_pieces(const Array& matrices, const Call& call) {
  const int64_t batch = product(batch_of(matrices.shape));
  for (int64_t first = 0; first < batch; first += kMaxBatch)
    call(first, static_cast<int>(std::min(batch - first, kMaxBatch)));
}

template <class T>
void factor(const Operands& operands, Workspace& workspace) {
  const auto n = static_cast<int>(operands[Lu::factors].shape[-1]);
  auto** matrices = reinterpret_cast<T**>(list_matrices(operands[Lu::factors], workspace));
  in_pieces(operands[Lu::factors], [&](int64_t first, int count) {
    int* pivots = operands[Lu::pivots].as<int>() + first * n;
    int* status = operands[Lu::status].as<int>() + first;
    if constexpr (std::same_as<T, float>) {
      EBB_CUDA_CALL(cublasSgetrfBatched, blas_handle(), n, matrices + first, n, pivots, status, count);
    } else {
      EBB_CUDA_CALL(cublasDgetrfBatched, blas_handle(), n, matrices + first, n, pivots, status, count);
    }
  });
}

template <class T>
void solve(cublasOperation_t operation, const Operands& operands, Workspace& workspace) {
  const Array& x = operands[LuSolve::x];
  const auto n = static_cast<int>(x.shape[-2]);
  const auto columns = static_cast<int>(x.shape[-1]);
  auto** factors = reinterpret_cast<T**>(list_matrices(operands[LuSolve::factors], workspace));
  auto** results = reinterpret_cast<T**>(list_matrices(x, workspace));
  const Array& shared = operands[LuSolve::pivots];  // which a batch may repeat
  const int* pivots = dense_copy(shared, shared.shape, row_major_order(shared.rank()), workspace).as<int>();
  in_pieces(x, [&](int64_t first, int count) {
    int bad_argument = 0;  // unlike the status of getrf, this is the host's
    if constexpr (std::same_as<T, float>) {
      EBB_CUDA_CALL(cublasSgetrsBatched, blas_handle(), operation, n, columns, factors + first, n, pivots + first * n,
                    results + first, n, &bad_argument, count);
    } else {
      EBB_CUDA_CALL(cublasDgetrsBatched, blas_handle(), operation, n, columns, factors + first, n, pivots + first * n,
                    results + first, n, &bad_argument, count);
    }
    check(bad_argument == 0, "solve", "cuBLAS refuses its argument ", -bad_argument);
  });
}

}  // namespace

void run(const Linalg& linalg, const Operands& operands, Workspace& workspace) {
  check(linalg.on_device != DeviceRoutine::none, linalg.name, "only the CPU runs this primitive");
  const Array& result = *operands.outputs.front();
  copy(*operands.inputs.front(), result);  // each routine turns a copy of its first input into its first output
  visit_float(result.dtype, [&]<class T>(T) {
    if (linalg.on_device == DeviceRoutine::lu) factor<T>(operands, workspace);
    if (linalg.on_device == DeviceRoutine::lu_solve)
      solve<T>(linalg.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, operands, workspace);
  });
}

}  // namespace ebb::detail::cuda
