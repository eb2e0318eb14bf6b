#include <algorithm>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/conv_algorithms.hpp>
#include <ebb/tensor/cuda/library_status.hpp>
#include <span>
#include <tuple>

namespace ebb::detail::cuda {
namespace {

// Each pass takes the tensors that it reads, then the convolution, then the tensor that it writes.
// Of its algorithms, Ebb uses those that sum the products directly: FFT and Winograd lose digits and spread NaN.

struct Forward {
  using Result = cudnnConvolutionFwdAlgoPerf_t;
  static constexpr std::string_view kName = "cudnnConvolutionForward";
  static constexpr std::string_view kSearchName = "cudnnGetConvolutionForwardAlgorithm_v7";
  static constexpr std::string_view kMeasureName = "cudnnGetConvolutionForwardWorkspaceSize";
  static constexpr auto search = cudnnGetConvolutionForwardAlgorithm_v7;
  static constexpr auto measure_workspace = cudnnGetConvolutionForwardWorkspaceSize;
  static constexpr auto run = cudnnConvolutionForward;
  static constexpr std::array kDirect{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                      CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_GEMM};

  static auto arrange(auto input, auto weight, auto output) { return std::tuple(input, weight, output); }
};

struct InputGrad {
  using Result = cudnnConvolutionBwdDataAlgoPerf_t;
  static constexpr std::string_view kName = "cudnnConvolutionBackwardData";
  static constexpr std::string_view kSearchName = "cudnnGetConvolutionBackwardDataAlgorithm_v7";
  static constexpr std::string_view kMeasureName = "cudnnGetConvolutionBackwardDataWorkspaceSize";
  static constexpr auto search = cudnnGetConvolutionBackwardDataAlgorithm_v7;
  static constexpr auto measure_workspace = cudnnGetConvolutionBackwardDataWorkspaceSize;
  static constexpr auto run = cudnnConvolutionBackwardData;
  static constexpr std::array kDirect{CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, CUDNN_CONVOLUTION_BWD_DATA_ALGO_0};

  static auto arrange(auto input, auto weight, auto output) { return std::tuple(weight, output, input); }
};

struct WeightGrad {
  using Result = cudnnConvolutionBwdFilterAlgoPerf_t;
  static constexpr std::string_view kName = "cudnnConvolutionBackwardFilter";
  static constexpr std::string_view kSearchName = "cudnnGetConvolutionBackwardFilterAlgorithm_v7";
  static constexpr std::string_view kMeasureName = "cudnnGetConvolutionBackwardFilterWorkspaceSize";
  static constexpr auto search = cudnnGetConvolutionBackwardFilterAlgorithm_v7;
  static constexpr auto measure_workspace = cudnnGetConvolutionBackwardFilterWorkspaceSize;
  static constexpr auto run = cudnnConvolutionBackwardFilter;
  static constexpr std::array kDirect{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0,
                                      CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3};

  static auto arrange(auto input, auto weight, auto output) { return std::tuple(input, output, weight); }
};

template <class F>
auto visit_pass(ConvPass pass, const F& f) {
  if (pass == ConvPass::forward) return f(Forward{});
  return pass == ConvPass::input_grad ? f(InputGrad{}) : f(WeightGrad{});
}

/// Whether cuDNN lacks an algorithm for the problem. It files a broken installation under the same category.
bool is_unsupported(cudnnStatus_t status) {
  constexpr std::array kBroken{
      CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER, CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART,
      CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING, CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE};
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED && std::ranges::count(kBroken, status) == 0;
}

void set_math(const ConvDescriptors& descriptors, cudnnMathType_t math) {
  EBB_CUDA_CALL(cudnnSetConvolutionMathType, descriptors.convolution(), math);
}

/// cuDNN's default lets f32 be TF32.
cudnnMathType_t math_for(const ConvDemands& demands) {
  if (demands.dtype == DType::f32) return demands.allow_tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
  return demands.dtype == DType::f64 ? CUDNN_DEFAULT_MATH : CUDNN_TENSOR_OP_MATH;
}

template <class Pass>
std::vector<ConvAlgorithm> find(const ConvDescriptors& descriptors, const ConvDemands& demands) {
  const auto [first, second, written] = Pass::arrange(descriptors.input(), descriptors.weight(), descriptors.output());
  set_math(descriptors, math_for(demands));
  // An algorithm may be listed once for each math type.
  std::array<typename Pass::Result, size_t{2} * CUDNN_CONVOLUTION_FWD_ALGO_COUNT> results{};
  int count = 0;
  const cudnnStatus_t status = Pass::search(context().dnn(), first, second, descriptors.convolution(), written,
                                            static_cast<int>(results.size()), &count, results.data());
  if (is_unsupported(status)) return {};
  check_status(status, Pass::kSearchName);

  std::vector<ConvAlgorithm> algorithms;
  for (const auto& result : std::span(results).first(static_cast<size_t>(count))) {
    if (result.status != CUDNN_STATUS_SUCCESS || std::ranges::count(Pass::kDirect, result.algo) == 0) continue;
    if (demands.deterministic && result.determinism != CUDNN_DETERMINISTIC) continue;
    // The precision of f32 is the user's choice, whatever cuDNN suggests.
    ConvAlgorithm algorithm{result.algo, demands.dtype == DType::f32 ? math_for(demands) : result.mathType, 0};
    set_math(descriptors, algorithm.math);
    const cudnnStatus_t measured = Pass::measure_workspace(context().dnn(), first, second, descriptors.convolution(),
                                                           written, result.algo, &algorithm.workspace_bytes);
    if (is_unsupported(measured) || CUDNN_STATUS_CATEGORY(measured) == CUDNN_STATUS_BAD_PARAM) continue;
    check_status(measured, Pass::kMeasureName);
    algorithms.push_back(algorithm);
  }
  return algorithms;
}

/// T is the type of the scalars: double for f64, and otherwise float.
template <class Pass, class T>
bool attempt(const ConvDescriptors& descriptors, const ConvAlgorithm& algorithm, const ConvArguments& arguments) {
  const auto [first, second, written] = Pass::arrange(descriptors.input(), descriptors.weight(), descriptors.output());
  const auto [a, b, result] = Pass::arrange(arguments.data.input, arguments.data.weight, arguments.data.output);
  const T alpha = 1;
  const T beta = arguments.accumulates ? 1 : 0;
  set_math(descriptors, algorithm.math);
  const cudnnStatus_t status = Pass::run(context().dnn(), &alpha, first, a, second, b, descriptors.convolution(),
                                         static_cast<decltype(Pass::Result::algo)>(algorithm.id), arguments.workspace,
                                         algorithm.workspace_bytes, &beta, written, result);
  if (is_unsupported(status)) return false;
  check_status(status, Pass::kName);
  return true;
}

}  // namespace

std::vector<ConvAlgorithm> find_algorithms(ConvPass pass, const ConvDescriptors& descriptors,
                                           const ConvDemands& demands) {
  return visit_pass(pass, [&]<class Pass>(Pass) { return find<Pass>(descriptors, demands); });
}

bool try_algorithm(ConvPass pass, const ConvDescriptors& descriptors, const ConvAlgorithm& algorithm,
                   const ConvArguments& arguments) {
  return visit_pass(pass, [&]<class Pass>(Pass) {
    return arguments.dtype == DType::f64 ? attempt<Pass, double>(descriptors, algorithm, arguments)
                                         : attempt<Pass, float>(descriptors, algorithm, arguments);
  });
}

}  // namespace ebb::detail::cuda
