#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/dropout.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/random.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

/// The last `rank` dimensions share their fate.
Tensor drop_out(std::string_view op, const Tensor& input, int64_t rank, const DropoutFuncOptions& options) {
  check_probability(op, options.p);
  if (!options.training || options.p == 0) return input;
  if (is_tracing_graph()) {
    return trace_as("dropout", {input}, {{"p", options.p}, {"rank", rank}},
                    [&] { return drop_out(op, input, rank, options); });
  }
  check_floating_point(op, input.dtype());
  Shape shape = input.shape();
  std::fill(shape.end() - rank, shape.end(), 1);
  const Tensor factors = (rand(shape, {DType::f32, input.device()}) >= options.p).to(input.dtype());
  return input * (factors *= options.p < 1 ? 1 / (1 - options.p) : 0);
}

Tensor drop_channels(std::string_view op, const Tensor& input, int64_t rank, const DropoutFuncOptions& options) {
  // PyTorch takes three dimensions in dropout2d() for a batch of sequences, which is easily a mistake.
  check(input.dim() == rank + 2 || (input.dim() == rank + 1 && rank != 2), op, "expected [batch, channels] and ", rank,
        " more dimensions, got shape ", input.shape());
  return drop_out(op, input, rank, options);
}

}  // namespace

Tensor dropout(const Tensor& input, const DropoutFuncOptions& options) {
  return drop_out("dropout", input, 0, options);
}

Tensor dropout1d(const Tensor& input, const DropoutFuncOptions& options) {
  return drop_channels("dropout1d", input, 1, options);
}

Tensor dropout2d(const Tensor& input, const DropoutFuncOptions& options) {
  return drop_channels("dropout2d", input, 2, options);
}

Tensor dropout3d(const Tensor& input, const DropoutFuncOptions& options) {
  return drop_channels("dropout3d", input, 3, options);
}

Dropout::Dropout(Function function, double p) : function_(function), p_(p) { check_probability("Dropout", p); }

}  // namespace ebb::nn
