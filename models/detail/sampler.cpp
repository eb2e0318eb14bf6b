#include <algorithm>
#include <cmath>
#include <ebb/common/errors.hpp>
#include <ebb/models/detail/sampler.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/softmax.hpp>
#include <ebb/tensor/sorting.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::detail::models {

Sampler::Sampler(const ebb::models::GenerateOptions& options, std::vector<int64_t> stop_tokens)
    : options_(options),
      stop_tokens_(std::move(stop_tokens)),
      temperature_(options.temperature.value_or(options.top_k || options.top_p ? 1 : 0)) {
  expect(temperature_ >= 0 && std::isfinite(temperature_), "generate: temperature must be 0 or more, got ",
         temperature_);
  const int64_t top_k = options.top_k.value_or(1);
  const double top_p = options.top_p.value_or(1);
  expect(top_k > 0, "generate: top_k must be positive, got ", top_k);
  expect(top_p >= 0 && top_p <= 1, "generate: top_p must be from 0 to 1, got ", top_p);
  expect(options.repetition_penalty > 0 && std::isfinite(options.repetition_penalty),
         "generate: repetition_penalty must be positive, got ", options.repetition_penalty);
}

bool Sampler::is_stop(int64_t token) const { return std::ranges::count(stop_tokens_, token) > 0; }

int64_t Sampler::choose(const Tensor& logits, const std::vector<int64_t>& text, int64_t added) {
  if (const double penalty = options_.repetition_penalty; penalty != 1) {
    const Tensor seen = tensor(text);
    const Tensor own = logits[seen];
    logits.index_copy_(0, seen, where(own < 0, own * penalty, own / penalty));
  }
  for (const int64_t stop : stop_tokens_) {
    if (added < options_.min_new_tokens && stop >= 0 && stop < logits.size(0)) logits[stop] = -HUGE_VAL;
  }
  const auto likeliest = argmax(logits).item<int64_t>();
  const Tensor largest = logits[likeliest];
  expect(std::isfinite(largest.item<float>()), "generate: the model's logits are not finite");
  return temperature_ > 0 ? draw((logits - largest).to(DType::f64) / temperature_) : likeliest;
}

int64_t Sampler::draw(const Tensor& logits) {
  const int64_t count = logits.size(0);
  ValuesAndIndices choices{logits, arange(count)};
  if (options_.top_k) choices = topk(logits, std::min(*options_.top_k, count));
  Tensor weights = softmax(choices.values, 0);
  if (const double share = options_.top_p.value_or(1); share < 1) {
    // The tokens below this add up to less than 1 - share, so they need no sorting.
    const Tensor kept = nonzero(weights >= (1 - share) / static_cast<double>(2 * count)).flatten();
    const auto [sorted, order] = sort(weights[kept], 0, {.descending = true});
    weights = sorted.slice(0, 0, sum(cumsum(sorted, 0) < share).item<int64_t>() + 1);
    choices.indices = choices.indices[kept][order];
  }
  std::optional<LocalSeed> own_stream;  // only for the draw, since a callback may use the shared one
  if (options_.seed) own_stream.emplace(*options_.seed + ++draws_ * 0x9e3779b97f4a7c15);
  const Tensor bounds = cumsum(weights, 0);
  const auto drawn = sum(bounds <= rand({}, {DType::f64}) * bounds[-1]).item<int64_t>();
  return choices.indices[drawn].item<int64_t>();
}

}  // namespace ebb::detail::models
