#include <ebb/nn/avg_pooling.hpp>
#include <ebb/nn/batch_norm.hpp>
#include <ebb/nn/dropout.hpp>
#include <ebb/nn/loss.hpp>
#include <ebb/nn/normalization.hpp>
#include <ebb/nn/padding.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/einsum.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::detail::onnx {
namespace {

Values run_gemm(const Call& call) {
  const Tensor a = call.flag("transA") ? call[0].transpose(-2, -1) : call[0];
  const Tensor b = call[1].transpose(0, call.flag("transB") ? 1 : 0);
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  if (call.has(2) && is_floating_point(a.dtype()) && a.dim() == 2) return {addmm(call[2], a, b, {beta, alpha})};
  const auto times = [](const Tensor& x, double factor) {
    return factor == 1 ? x : (is_floating_point(x.dtype()) ? x : x.to(DType::f64)) * factor;
  };
  const Tensor product = matmul(a, b);
  return {(call.has(2) ? times(product, alpha) + times(call[2], beta) : times(product, alpha)).to(product.dtype())};
}

Values run_grouped_matmul(const Call& call) {
  const Tensor groups = call[2];
  const Tensor weights = call[1].transpose(1, call.flag("transB") ? 2 : 1);
  const Tensor products = matmul(call[0], weights).transpose(0, 1);
  const Tensor all = call.has(3) ? products + call[3] : products;
  return {gather(all, 1, groups.unsqueeze(2).expand({-1, -1, all.size(2)}))};
}

double epsilon_for(const Call& call) { return call.real("epsilon", 1e-5); }

/// Running statistics that the model holds follow its mode. Others follow the file.
Values run_batch_norm(const Call& call) {
  const Weight* held = call.frame().program().weight_at(call.node().input(3));
  const Weight* other = call.frame().program().weight_at(call.node().input(4));
  const bool is_held = held != nullptr && other != nullptr;
  expect(held != other || !is_held || !call.frame().is_training(), "its running mean and variance are one tensor");
  const double momentum = 1 - call.real("momentum", 0.9);
  const Tensor x = call[0];
  if (is_held || !(call.flag("training_mode") || call.wants(1))) {
    const bool trains = is_held && call.frame().is_training();
    const Tensor y = nn::batch_norm(x, wide(call[3]), wide(call[4]), wide(call[1]), wide(call[2]),
                                    {trains, momentum, epsilon_for(call)});
    return {y, call[3], call[4]};
  }
  const Tensor channels = x.transpose(0, 1).flatten(1);
  return {nn::batch_norm(x, {}, {}, call[1], call[2], {true, momentum, epsilon_for(call)}),
          lerp(call[3], mean(channels, 1), momentum), lerp(call[4], var(channels, 1, {.correction = 0}), momentum)};
}

Values run_group_norm(const Call& call) {
  const Tensor x = call[0];
  const int64_t groups = call.integer("num_groups");
  const auto by_channel = [&](const Tensor& given) {  // opset 18 has one for each group
    return given.numel() == x.size(1) || groups <= 0 ? given
                                                     : given.unsqueeze(1).expand({-1, x.size(1) / groups}).flatten();
  };
  return {nn::group_norm(x, groups, by_channel(call[1]), by_channel(call[2]), {epsilon_for(call)})};
}

Values run_layer_norm(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, -1);
  Values results{normalize_from(x, axis, call[1], call[2], epsilon_for(call), true)};
  if (!call.wants(1) && !call.wants(2)) return results;
  Dims axes;
  for (int64_t own = axis; own < x.dim(); ++own) axes.push_back(own);
  results.emplace_back(mean(wide(x), axes, {.keepdim = true}));
  results.emplace_back(rsqrt(var(wide(x), axes, {.correction = 0, .keepdim = true}) + epsilon_for(call)));
  return results;
}

Values run_rms_norm(const Call& call) {
  const Tensor x = call[0];
  return {normalize_from(x, call.axis(x, -1), call[1], {}, epsilon_for(call), false)};
}

Values run_lp_norm(const Call& call) {
  const Tensor x = call[0];
  const Tensor size = norm(x, static_cast<double>(call.integer("p", 2)), call.axis(x, -1), {.keepdim = true});
  return {x / where(size == 0, 1, size)};
}

Values run_mean_variance_norm(const Call& call) {
  const Tensor x = wide(call[0]);
  const Dims axes = call.has("axes") ? Dims(call.integers("axes")) : Dims{0, 2, 3};
  const Tensor spread = ebb::std(x, axes, {.correction = 0, .keepdim = true});
  return {((x - mean(x, axes, {.keepdim = true})) / (spread + call.real("epsilon", 1e-9))).to(call[0].dtype())};
}

Values run_local_response_norm(const Call& call) {
  const Tensor x = wide(call[0]).transpose(1, -1);
  const int64_t size = call.integer("size");
  const Tensor squares = nn::pad((x * x).reshape({-1, 1, x.size(-1)}), {(size - 1) / 2, size / 2});
  const Tensor means = nn::avg_pool1d(squares, size, {.stride = 1}).reshape(x.shape());
  const Tensor scale = pow(means * call.real("alpha", 1e-4) + call.real("bias", 1), -call.real("beta", 0.75));
  return {(x * scale).transpose(1, -1).to(call[0].dtype())};
}

/// It follows the model's mode, unless the graph computes its own.
Values run_dropout(const Call& call) {
  const Tensor x = call[0];
  const bool has_own_mode = call.has(2) && !call.frame().program().constants[call.node().input(2)].exists();
  const double p = call.real(1, call.real("ratio", 0.5));
  if (p == 0 || !(has_own_mode ? call.integer(2) != 0 : call.frame().is_training()))
    return {x, ones({}, {DType::boolean, x.device()}).expand(x.shape())};
  expect(!has_own_mode || !call.has("seed"), "Ebb cannot draw the numbers of another program's seed");
  if (!call.wants(1)) return {nn::dropout(x, {p})};
  const Tensor factors = nn::dropout(ones_like(x), {p});
  return {x * factors, factors != 0};
}

Tensor likelihood_loss(const Call& call, const Tensor& log_probabilities) {
  const std::string_view name = call.text("reduction", "mean");
  const nn::Reduction unless_none = name == "sum" ? nn::Reduction::sum : nn::Reduction::mean;
  return nn::nll_loss(log_probabilities, call[1],
                      {call[2], call.integer("ignore_index", std::numeric_limits<int64_t>::min()),
                       name == "none" ? nn::Reduction::none : unless_none});
}

Values run_cross_entropy(const Call& call) {
  const Tensor log_probabilities = exact_log_softmax(call[0], 1);
  return {likelihood_loss(call, log_probabilities), log_probabilities};
}

constexpr std::string_view kLoss = "ignore_index reduction=none|sum|mean";

}  // namespace

Tensor normalize_from(const Tensor& x, int64_t axis, const Tensor& weight, const Tensor& bias, double epsilon,
                      bool centres) {
  const Dims shape(std::span(x.shape()).subspan(axis));
  const auto fits = [&](const Tensor& given) {
    return given.defined() && given.shape() == shape && (given.dtype() == x.dtype() || is_autocast_enabled());
  };
  const bool takes_weight = fits(weight);
  const bool takes_bias = centres && fits(bias) && (takes_weight || !weight.defined());
  Tensor y = centres
                 ? nn::layer_norm(x, shape, takes_weight ? weight : Tensor(), takes_bias ? bias : Tensor(), {epsilon})
                 : nn::rms_norm(x, shape, takes_weight ? weight : Tensor(), {epsilon});
  if (weight.defined() && !takes_weight) y = y * weight;
  return bias.defined() && !takes_bias ? y + bias : y;
}

Operators layer_operators() {
  return {
      {"BatchNormalization", 5, "epsilon momentum training_mode spatial=1", run_batch_norm},
      {"Dropout", 1, "ratio seed", run_dropout},
      {"Einsum", 1, "equation", [](const Call& c) -> Values { return {einsum(c.text("equation"), c.all())}; }},
      {"Gemm", 2, "alpha beta transA transB", run_gemm},
      {"GroupNormalization", 3, "epsilon num_groups stash_type", run_group_norm},
      {"GroupedMatMul", 3, "transB", run_grouped_matmul},
      {"InstanceNormalization", 3, "epsilon",
       [](const Call& c) -> Values { return {nn::group_norm(c[0], c[0].size(1), c[1], c[2], {epsilon_for(c)})}; }},
      {"LRN", 1, "alpha beta bias size", run_local_response_norm},
      {"LayerNormalization", 2, "axis epsilon stash_type=1", run_layer_norm},
      {"LpNormalization", 1, "axis p", run_lp_norm},
      {"MatMul", 2, "", [](const Call& c) -> Values { return {matmul(c[0], c[1])}; }},
      {"MeanVarianceNormalization", 1, "axes epsilon", run_mean_variance_norm},
      {"NegativeLogLikelihoodLoss", 2, kLoss, [](const Call& c) -> Values { return {likelihood_loss(c, c[0])}; }},
      {"RMSNormalization", 2, "axis epsilon stash_type", run_rms_norm},
      {"SoftmaxCrossEntropyLoss", 2, kLoss, run_cross_entropy},
  };
}

}  // namespace ebb::detail::onnx
