// cublasLt's product of two matrices with its epilogues, as its header defines them.

#include <cublasLt.h>

#include <cmath>
#include <cstring>
#include <map>
#include <numbers>
#include <vector>

#include "cuda/emulation/cublas_handle.hpp"
#include "cuda/emulation/numbers.hpp"

struct cublasLtContext {
  int gpu = ebb::emulation::current_gpu();
};

namespace ebb::emulation {
namespace {

CublasLtFlaw lt_flaw = CublasLtFlaw::none;

/// A product's description, or a preference.
struct LtAttributes {
  template <class T>
  T get(int name, T usual = {}) const {
    const auto found = values.find(name);
    if (found == values.end()) return usual;
    require(found->second.size() == sizeof(T), "an attribute has its documented size");
    std::memcpy(static_cast<void*>(&usual), found->second.data(), sizeof(T));
    return usual;
  }

  std::map<int, std::vector<std::byte>> values{};
  cublasComputeType_t compute_type{};
};

/// Stored by columns.
struct LtMatrix {
  DType dtype;
  int64_t rows, columns, leading;
};

template <class T, class Opaque>
T& behind(Opaque* handle) {
  return *reinterpret_cast<T*>(handle);
}

cublasStatus_t set_attribute(LtAttributes& attributes, int name, const void* value, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(value);
  attributes.values[name].assign(first, first + bytes);
  return CUBLAS_STATUS_SUCCESS;
}

/// The tanh form, and its derivative.
std::pair<double, double> gelu_and_slope(double x) {
  const double scale = std::sqrt(2 / std::numbers::pi);
  const double t = std::tanh(scale * (x + 0.044715 * x * x * x));
  return {x * (1 + t) / 2, (1 + t + x * (1 - t * t) * scale * (1 + 3 * 0.044715 * x * x)) / 2};
}

struct LtProduct {
  LtProduct(cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t of_a, cublasLtMatrixLayout_t of_b,
            cublasLtMatrixLayout_t of_d)
      : attributes(behind<LtAttributes>(description)),
        a(behind<LtMatrix>(of_a)),
        b(behind<LtMatrix>(of_b)),
        d(behind<LtMatrix>(of_d)),
        transposes_a(attributes.get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA) != CUBLAS_OP_N),
        transposes_b(attributes.get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB) != CUBLAS_OP_N),
        depth(transposes_a ? a.rows : a.columns),
        epilogue(attributes.get<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT)),
        vector{attributes.get<void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER), d.dtype},
        matrix{attributes.get<void*>(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER), d.dtype},
        matrix_leading(attributes.get<int64_t>(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD)) {}

  bool has(uint32_t part) const { return (epilogue & part) == part; }
  bool has_matrix() const { return has(CUBLASLT_EPILOGUE_GELU_AUX) || has(CUBLASLT_EPILOGUE_DGELU); }
  int64_t vector_length() const {
    if (has(CUBLASLT_EPILOGUE_BGRADB)) return d.columns;
    return has(CUBLASLT_EPILOGUE_BIAS) || has(CUBLASLT_EPILOGUE_BGRADA) ? d.rows : 0;
  }

  /// The gradient of a bias exists only where its factor lies along it, as in the real library.
  cublasStatus_t validate() const {
    require((transposes_a ? a.columns : a.rows) == d.rows && (transposes_b ? b.rows : b.columns) == d.columns &&
                (transposes_b ? b.columns : b.rows) == depth && a.dtype == d.dtype && b.dtype == d.dtype,
            "the matrices of a product agree");
    if (has_matrix() && (matrix_leading % 8 != 0 || matrix_leading < d.rows)) return CUBLAS_STATUS_INVALID_VALUE;
    const bool is_lacking = (has(CUBLASLT_EPILOGUE_BGRADA) && transposes_a) ||
                            (has(CUBLASLT_EPILOGUE_BGRADB) && !transposes_b) ||
                            lt_flaw == CublasLtFlaw::has_no_epilogues;
    return is_lacking ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
  }

  double finish(double value, int64_t i, int64_t j, bool keeps_nan) const {
    if (has(CUBLASLT_EPILOGUE_BIAS)) value += vector.get(i);
    if (has(CUBLASLT_EPILOGUE_RELU)) return value > 0 || (keeps_nan && std::isnan(value)) ? value : 0;
    if (has(CUBLASLT_EPILOGUE_DGELU)) return value * gelu_and_slope(matrix.get(i + j * matrix_leading)).second;
    if (has_matrix()) matrix.set(i + j * matrix_leading, value);
    return has(CUBLASLT_EPILOGUE_GELU) ? gelu_and_slope(value).first : value;
  }

  void compute(Numbers of_a, Numbers of_b, Numbers of_d, double alpha, double beta, bool keeps_nan) const {
    const auto lines = [&](Numbers stored, int64_t count, int64_t stride, int64_t step) {
      std::vector<double> all;
      all.reserve(static_cast<size_t>(count * depth));
      for (int64_t i = 0; i < count * depth; ++i) all.push_back(stored.get(i / depth * stride + i % depth * step));
      return all;
    };
    const auto rows = transposes_a ? lines(of_a, d.rows, a.leading, 1) : lines(of_a, d.rows, 1, a.leading);
    const auto columns = transposes_b ? lines(of_b, d.columns, 1, b.leading) : lines(of_b, d.columns, b.leading, 1);
    const auto precision = attributes.compute_type == CUBLAS_COMPUTE_32F ? Precision::f32 : Precision::tf32;
    for (int64_t position = 0; position < d.rows * d.columns; ++position) {
      const int64_t i = position % d.rows;
      const int64_t j = position / d.rows;
      const double product = alpha * dot(rows.data() + i * depth, columns.data() + j * depth, depth, precision);
      const int64_t at = i + j * d.leading;
      of_d.set(at, finish(beta == 0 ? product : product + beta * of_d.get(at), i, j, keeps_nan));
    }
    if (!has(CUBLASLT_EPILOGUE_BGRADA) && !has(CUBLASLT_EPILOGUE_BGRADB)) return;
    const std::vector<double> ones(static_cast<size_t>(depth), 1);
    const double* summed = has(CUBLASLT_EPILOGUE_BGRADA) ? rows.data() : columns.data();
    for (int64_t i = 0; i < vector_length(); ++i)
      vector.set(i, dot(summed + i * depth, ones.data(), depth, Precision::f32));
  }

  LtAttributes attributes;
  LtMatrix a, b, d;
  bool transposes_a, transposes_b;
  int64_t depth;
  uint32_t epilogue;
  Numbers vector, matrix;
  int64_t matrix_leading;
};

void require_matrix(const void* data, const LtMatrix& matrix, uint64_t alignment) {
  require(reinterpret_cast<uintptr_t>(data) % alignment == 0, "a matrix is as aligned as its algorithm was told");
  require_device(data, ((matrix.columns - 1) * matrix.leading + matrix.rows) * element_size(matrix.dtype));
}

}  // namespace

void set_cublaslt_flaw(CublasLtFlaw flaw) { lt_flaw = flaw; }

}  // namespace ebb::emulation

using namespace ebb;
using namespace ebb::emulation;

cublasStatus_t cublasLtCreate(cublasLtHandle_t* lightHandle) {
  EBB_EMULATED_BLAS_CALL;
  *lightHandle = new cublasLtContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* matmulDesc, cublasComputeType_t computeType,
                                        cudaDataType_t scaleType) {
  require(scaleType == CUDA_R_32F && computeType != CUBLAS_COMPUTE_64F, "cublasLt computes in f32");
  *matmulDesc = reinterpret_cast<cublasLtMatmulDesc_t>(new LtAttributes{.compute_type = computeType});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc, cublasLtMatmulDescAttributes_t attr,
                                              const void* buf, size_t sizeInBytes) {
  return set_attribute(behind<LtAttributes>(matmulDesc), attr, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
  delete &behind<LtAttributes>(matmulDesc);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* pref) {
  *pref = reinterpret_cast<cublasLtMatmulPreference_t>(new LtAttributes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr, const void* buf,
                                                    size_t sizeInBytes) {
  return set_attribute(behind<LtAttributes>(pref), attr, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
  delete &behind<LtAttributes>(pref);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* matLayout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t ld) {
  require(rows > 0 && cols > 0 && std::cmp_greater_equal(ld, rows),
          "a matrix has elements, and columns that lie apart");
  const std::map<cudaDataType, DType> dtypes{
      {CUDA_R_16F, DType::f16}, {CUDA_R_16BF, DType::bf16}, {CUDA_R_32F, DType::f32}};
  *matLayout = reinterpret_cast<cublasLtMatrixLayout_t>(
      new LtMatrix{dtypes.at(type), static_cast<int64_t>(rows), static_cast<int64_t>(cols), ld});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
  delete &behind<LtMatrix>(matLayout);
  return CUBLAS_STATUS_SUCCESS;
}

/// The algorithm keeps the alignments that it may rely on.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc,
                                              cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                              cublasLtMatrixLayout_t /*Cdesc*/, cublasLtMatrixLayout_t Ddesc,
                                              cublasLtMatmulPreference_t preference, int /*requestedAlgoCount*/,
                                              cublasLtMatmulHeuristicResult_t* heuristicResultsArray,
                                              int* returnAlgoCount) {
  EBB_EMULATED_BLAS_CALL;
  require_current(lightHandle->gpu);
  const auto& wishes = behind<LtAttributes>(preference);
  require(wishes.get<uint32_t>(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
          "partial sums stay in f32");
  const auto alignment = [&](int name) { return wishes.get<uint32_t>(name, 256); };
  *heuristicResultsArray = {};
  heuristicResultsArray->algo = {{alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                                  alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                                  alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES),
                                  wishes.get<uint64_t>(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)}};
  *returnAlgoCount = 1;
  return LtProduct(operationDesc, Adesc, Bdesc, Ddesc).validate();
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc, const void* alpha,
                              const void* A, cublasLtMatrixLayout_t Adesc, const void* B, cublasLtMatrixLayout_t Bdesc,
                              const void* beta, const void* C, cublasLtMatrixLayout_t Cdesc, void* D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t* algo, void* workspace,
                              size_t workspaceSizeInBytes, cudaStream_t stream) {
  EBB_EMULATED_BLAS_CALL;
  require_current(lightHandle->gpu);
  const LtProduct product(computeDesc, Adesc, Bdesc, Ddesc);
  if (const cublasStatus_t status = product.validate(); status != CUBLAS_STATUS_SUCCESS) return status;
  require(C == D && Cdesc == Ddesc, "a product is added in place");
  require(workspaceSizeInBytes >= algo->data[3], "the workspace is as large as the algorithm was told");
  require_device(workspace, static_cast<int64_t>(workspaceSizeInBytes));
  require_matrix(A, product.a, algo->data[0]);
  require_matrix(B, product.b, algo->data[1]);
  require_matrix(D, product.d, algo->data[2]);
  const auto [dtype, rows, columns, leading] = product.d;
  if (product.vector_length() > 0) require_matrix(product.vector.data, {dtype, product.vector_length(), 1, 0}, 16);
  if (product.has_matrix()) require_matrix(product.matrix.data, {dtype, rows, columns, product.matrix_leading}, 16);
  enqueue(stream, [=, scale = host_scalar(alpha, DType::f32), keep = host_scalar(beta, DType::f32),
                   keeps_nan = lt_flaw != CublasLtFlaw::relu_drops_nan] {
    const DType own = product.d.dtype;
    product.compute(numbers(A, own), numbers(B, own), numbers(D, own), scale, keep, keeps_nan);
  });
  return CUBLAS_STATUS_SUCCESS;
}
