#include <ebb/nn/activation.hpp>
#include <ebb/nn/detail/reduce_losses.hpp>
#include <ebb/nn/distributions.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/map.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/random.hpp>
#include <numbers>

namespace ebb::distributions {

using namespace detail;

namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();
double log_root_two_pi() { return std::log(2 * std::numbers::pi) / 2; }

/// Two parameters with one shape and device. As in PyTorch, a floating-point one keeps its dtype.
std::pair<Tensor, Tensor> side_by_side(std::string_view op, const Operand& a, const Operand& b) {
  DType dtype = result_dtype(std::array{a, b});
  if (is_integral(dtype)) dtype = DType::f32;
  check_floating_point(op, dtype);
  Device device = Device::cpu;
  Shape shape;
  for (const Tensor& given : {a.tensor(), b.tensor()}) {
    if (!given.defined()) continue;
    shape = broadcast_shapes(op, shape, given.shape());
    if (given.device() != Device::cpu) device = given.device();
  }
  const auto fitted = [&](const Operand& x) {
    const Tensor given = x.tensor().defined() ? x.tensor() : full({}, x.number(), {dtype, device});
    return (is_floating_point(given.dtype()) ? given : given.to(dtype)).to(device).expand(shape);
  };
  return {fitted(a), fitted(b)};
}

/// Draws in f32 at least, with `shape` in front of that of `model`.
Tensor noise_for(decltype(rand) draw, Shape shape, const Tensor& model) {
  for (const int64_t size : model.shape()) shape.push_back(size);
  return draw(shape, {widened(model.dtype()), model.device()});
}

Tensor given_one(std::string_view op, const Chances& chances) {
  check(chances.probs.defined() != chances.logits.defined(), op, "give either probs or logits");
  const Tensor& given = chances.probs.defined() ? chances.probs : chances.logits;
  if (is_integral(given.dtype())) return given.to(DType::f32);
  check_floating_point(op, given.dtype());
  return given;
}

/// Away from 0 and 1 by the dtype's precision, so that the logarithms are finite.
Tensor inside(const Tensor& probs) {
  const double eps = std::ldexp(1.0, 1 - info(probs.dtype()).digits);
  return clamp(probs, eps, 1 - eps);
}

/// p (log p - log q), which is 0 where p is, and otherwise infinite where q is 0.
Tensor divergence_terms(const Tensor& p, const Tensor& log_p, const Tensor& q, const Tensor& log_q) {
  const Tensor counts = p > 0;
  const Tensor terms = p * (where(counts, log_p, 0) - where(counts & (q > 0), log_q, 0));
  return where(counts & (q == 0), kInfinite, terms).to(result_dtype(std::array<Operand, 2>{p, q}));
}

}  // namespace

Normal::Normal(const Operand& mean, const Operand& stddev, const DistributionOptions& options)
    : validates_(options.validate_args) {
  std::tie(loc, scale) = side_by_side("Normal", mean, stddev);
  if (validates_) require(all((scale > 0) & ~isnan(loc)), "Normal", "the scale must be positive, and the mean not NaN");
}

Tensor Normal::sample(const Shape& shape) const {
  const NoGrad no_grad;
  return rsample(shape);
}

Tensor Normal::rsample(const Shape& shape) const {
  return (loc + noise_for(randn, shape, loc) * scale).to(loc.dtype());
}

Tensor Normal::log_prob(const Tensor& value) const {
  if (validates_) require(~any(isnan(value)), "Normal", "log_prob() got NaN");
  const Tensor z = (value - loc) / scale;
  return -0.5 * z * z - log(scale) - log_root_two_pi();
}

Tensor Normal::entropy() const { return log(scale) + (0.5 + log_root_two_pi()); }

Uniform::Uniform(const Operand& from, const Operand& to, const DistributionOptions& options)
    : validates_(options.validate_args) {
  std::tie(low, high) = side_by_side("Uniform", from, to);
  if (validates_) require(all(low < high), "Uniform", "low must be less than high");
}

Tensor Uniform::sample(const Shape& shape) const {
  const NoGrad no_grad;
  return rsample(shape);
}

Tensor Uniform::rsample(const Shape& shape) const {
  const Tensor values = (low + noise_for(rand, shape, low) * (high - low)).to(low.dtype());
  return where(values < high, values, low);  // rounding may reach the end, whose density is 0
}

Tensor Uniform::log_prob(const Tensor& value) const {
  if (validates_) require(all((value >= low) & (value <= high)), "Uniform", "log_prob() got a value outside the range");
  return where((value >= low) & (value < high), -entropy(), -kInfinite);
}

Tensor Uniform::entropy() const { return log(high - low); }

Bernoulli::Bernoulli(const Chances& chances) : validates_(chances.validate_args) {
  const Tensor given = given_one("Bernoulli", chances);
  probs = chances.probs.defined() ? given : sigmoid(given);
  logits = chances.probs.defined() ? log(inside(given)) - log1p(-inside(given)) : given;
  if (validates_) require(all((probs >= 0) & (probs <= 1)), "Bernoulli", "the probabilities must be from 0 to 1");
}

Tensor Bernoulli::sample(const Shape& shape) const { return (noise_for(rand, shape, probs) < probs).to(probs.dtype()); }

Tensor Bernoulli::log_prob(const Tensor& value) const {
  if (validates_) require(all((value == 0) | (value == 1)), "Bernoulli", "log_prob() takes only 0 and 1");
  const Shape shape = broadcast_shapes("Bernoulli", logits.shape(), value.shape());
  return -nn::binary_cross_entropy_with_logits(logits.expand(shape), value.to(logits.dtype()).expand(shape),
                                               {.reduction = nn::Reduction::none});
}

Tensor Bernoulli::entropy() const {
  return nn::binary_cross_entropy_with_logits(logits, probs, {.reduction = nn::Reduction::none});
}

Categorical::Categorical(const Chances& chances) {
  constexpr std::string_view kName = "Categorical";
  const Tensor given = given_one(kName, chances);
  check(given.dim() > 0 && given.size(-1) > 0, kName, "the chances need a last dimension of classes, got shape ",
        given.shape());
  probs = chances.probs.defined() ? given / sum(given, -1, {.keepdim = true}) : softmax(given, -1);
  logits = chances.probs.defined() ? log(inside(probs)) : log_softmax(given, -1);
  if (chances.validate_args) require(all(probs >= 0), kName, "the probabilities must not be negative, NaN, or all 0");
}

/// The first to ring of exponential clocks with these rates. It needs no wait for the GPU.
Tensor Categorical::sample(const Shape& shape) const {
  const NoGrad no_grad;
  return argmax(probs / -log(noise_for(rand, shape, probs) + 1e-30), -1);
}

Tensor Categorical::log_prob(const Tensor& value) const {
  Shape shape = broadcast_shapes("Categorical", value.unsqueeze(-1).shape(), logits.shape());
  const Tensor table = logits.expand(shape);
  shape[-1] = 1;
  return gather_as({"Categorical", shape.size() - 1}, table, value.unsqueeze(-1).expand(shape)).squeeze(-1);
}

Tensor Categorical::entropy() const { return -sum(share_of_cost(probs, logits), -1); }

Tensor kl_divergence(const Normal& p, const Normal& q) {
  const Tensor ratio = p.scale / q.scale;
  const Tensor shift = (p.loc - q.loc) / q.scale;
  return 0.5 * (ratio * ratio + shift * shift - 1) - log(ratio);
}

Tensor kl_divergence(const Uniform& p, const Uniform& q) {
  return where((q.low > p.low) | (q.high < p.high), kInfinite, q.entropy() - p.entropy());
}

Tensor kl_divergence(const Uniform& p, const Normal& q) {
  const Tensor width = (p.high - p.low) / q.scale;
  const Tensor shift = ((p.high + p.low) / 2 - q.loc) / q.scale;
  return 0.5 * (width * width / 12 + shift * shift) - log(width) + log_root_two_pi();
}

Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q) {
  return divergence_terms(p.probs, nn::logsigmoid(p.logits), q.probs, nn::logsigmoid(q.logits)) +
         divergence_terms(1 - p.probs, nn::logsigmoid(-p.logits), 1 - q.probs, nn::logsigmoid(-q.logits));
}

Tensor kl_divergence(const Categorical& p, const Categorical& q) {
  return sum(divergence_terms(p.probs, p.logits, q.probs, q.logits), -1);
}

}  // namespace ebb::distributions
