#include <cmath>
#include <ebb/models/architectures/rotary.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <numbers>

namespace ebb::detail::models {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// A scaling for long contexts slows the slow pairs by a factor, keeps the fast ones, and blends those between. These
// functions give each pair's share of the slowing.

/// Llama 3 goes by how often a pair turns within the original context.
Tensor llama3_shares(const Settings& rope, const Tensor& frequencies, double original_length) {
  const double fewest = rope.positive("low_freq_factor");
  const double most = rope.positive("high_freq_factor");
  return clamp((most - frequencies * (original_length / kTurn)) / std::max(most - fewest, 1e-9), 0, 1);
}

/// YaRN (Peng et al.) blends linearly in the pair's index.
Tensor yarn_shares(const Settings& rope, int64_t pairs, double theta, double original_length) {
  const auto pair_with = [&](double turns) {
    return static_cast<double>(pairs) * std::log(original_length / (turns * kTurn)) / std::log(theta);
  };
  const bool rounds = rope.flag("truncate", true);
  const double fast = pair_with(rope.positive("beta_fast", 32));
  const double slow = pair_with(rope.positive("beta_slow", 1));
  const double first = std::max(rounds ? std::floor(fast) : fast, 0.0);
  const double last = std::min(rounds ? std::ceil(slow) : slow, static_cast<double>(2 * pairs - 1));
  return clamp((arange(pairs, {DType::f32}) - first) / (last == first ? 1e-3 : last - first), 0, 1);
}

}  // namespace

Tensor Rotation::operator()(const Tensor& x) const {
  const Tensor halves = x.unflatten(3, {2, -1});
  return addcmul(halves * cosines, flip(halves, {3}), sines).flatten(3).to(x.dtype());
}

RotaryEmbedding::RotaryEmbedding(const Settings& config, int64_t features, int64_t context_length) {
  const Json none = Json::object();
  const Json* given = config.find("rope_scaling");
  if (given == nullptr || given->empty()) given = config.find("rope_parameters");
  const Settings rope(given != nullptr ? *given : none);
  for (const Settings* settings : {&config, &rope}) settings->allow_only("partial_rotary_factor", 1);
  config.allow_only("rope_interleaved", false);
  expect(features % 2 == 0, "the setting head_dim must be even, got ", features);

  const double theta = rope.positive("rope_theta", config.positive("rope_theta", 10'000));
  frequencies_ = 1 / pow(theta, arange(0, features, 2, {DType::f32}) / features);
  const char* type_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.text(type_key, "default");
  if (type == "default" || type == "dynamic") return;  // which differs only past the context
  if (type != "linear" && type != "llama3" && type != "yarn")
    refuse("Ebb does not implement the rope_scaling \"", type, "\"");

  const char* length_key = "original_max_position_embeddings";
  const double original_length = config.positive(length_key, rope.positive(length_key, context_length));
  const double factor = rope.positive("factor");
  Tensor shares = ones({});
  if (type == "llama3") shares = llama3_shares(rope, frequencies_, original_length);
  if (type == "yarn") {
    rope.allow_only("mscale_all_dim", 0);
    shares = yarn_shares(rope, features / 2, theta, original_length);
    magnitude_ = rope.number("attention_factor", 1 + 0.1 * std::log(std::max(factor, 1.0)));
  }
  frequencies_ = frequencies_ / factor * shares + frequencies_ * (1 - shares);
}

Rotation RotaryEmbedding::at(const Tensor& positions, DType dtype) const {
  const Tensor angles = positions.to(DType::f32).unsqueeze(1).unsqueeze(-1) * frequencies_.to(positions.device());
  const Tensor cosines = (cos(angles) * magnitude_).to(dtype);
  const Tensor sines = (sin(angles) * magnitude_).to(dtype);
  return {stack({cosines, cosines}, 3), stack({-sines, sines}, 3)};
}

}  // namespace ebb::detail::models
