// The forward algorithm of Graves, Fernández, Gomez and Schmidhuber (2006), in logarithms and for the whole batch.

#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/detail/reduce_losses.hpp>
#include <ebb/nn/padding.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

constexpr std::string_view kCtc = "ctc_loss";
/// Stands for the logarithm of 0. An infinity would put NaN into the gradient.
constexpr double kNever = -1e30;

/// Lengths on a GPU are not read: there, one that is out of range is an error at the next read.
Tensor lengths_within(const char* role, const Tensor& lengths, int64_t batch, int64_t most) {
  check(is_integral(lengths.dtype()) && lengths.dtype() != DType::boolean, kCtc, role, " must be integers, got ",
        lengths.dtype());
  check(lengths.numel() == batch && lengths.dim() <= 1, kCtc, role, " must have shape [", batch, "], got ",
        lengths.shape());
  Tensor flat = lengths.to(DType::i64).flatten();
  if (lengths.device() != Device::cpu) return gather_as({kCtc, 0}, arange(most + 1, {.device = flat.device()}), flat);
  require(all((flat >= 0) & (flat <= most)), kCtc, join({role, " must be from 0 to ", most}));
  return flat;
}

/// [batch, longest], from targets that lie end to end. What is past a target's length has no meaning.
Tensor side_by_side(const Tensor& targets, const Tensor& lengths) {
  const Tensor own = lengths.to(Device::cpu);
  const auto total = sum(own).item<int64_t>();
  check(total == targets.numel(), kCtc, "target_lengths add up to ", total, ", but there are ", targets.numel(),
        " targets");
  const Tensor places = (cumsum(own, 0) - own).unsqueeze(1) + arange(max(own).item<int64_t>());
  return targets[minimum(places, total - 1)];
}

/// The states of each target: a blank before, between and after its labels. [batch, 2 longest + 1].
Tensor states_for(const Tensor& labels, const Tensor& lengths, int64_t blank) {
  const Tensor is_label = arange(labels.size(1), {.device = labels.device()}) < lengths.unsqueeze(1);
  const Tensor states = full({labels.size(0), 2 * labels.size(1) + 1}, blank, {.device = labels.device()});
  states.slice(1, 1, {}, 2) = where(is_label, labels, blank);
  return states;
}

/// The logarithms of the probabilities of all paths to each state, after each sequence's last step.
Tensor path_sums(const Tensor& emissions, const Tensor& states, const Tensor& steps) {
  const TensorOptions options{emissions.dtype(), emissions.device()};
  const Tensor differs = states != pad(states, {2, 0}, {.value = -1}).slice(1, 0, -2);
  const Tensor skips = where(differs, zeros({}, options), kNever);  // over the blank between two unlike labels
  const Tensor margin = full({states.size(0), 2}, kNever, options);
  const Tensor is_within = (arange(emissions.size(0), {.device = steps.device()}).unsqueeze(1) < steps).unsqueeze(2);
  Tensor sums = full(states.shape(), kNever, options);
  sums.select(1, 0) = 0;
  for (int64_t step = 0; step < emissions.size(0); ++step) {
    const Tensor before = cat({margin, sums}, 1);
    const Tensor arrivals =
        map(MapOp::logaddexp3, {before.slice(1, 2), before.slice(1, 1, -1), before.slice(1, 0, -2) + skips});
    sums = where(is_within[step], arrivals + emissions[step], sums);
  }
  return sums;
}

}  // namespace

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcLossOptions& options) {
  check_floating_point(kCtc, log_probs.dtype());
  check((log_probs.dim() == 2 || log_probs.dim() == 3) && log_probs.numel() > 0, kCtc,
        "expected [steps, batch, classes] or [steps, classes], got shape ", log_probs.shape());
  const Tensor x = (log_probs.dim() == 2 ? log_probs.unsqueeze(1) : log_probs).to(widened(log_probs.dtype()));
  const int64_t batch = x.size(1);
  check(options.blank >= 0 && options.blank < x.size(2), kCtc, "the blank ", options.blank, " is not among the ",
        x.size(2), " classes");
  check((targets.dtype() == DType::i32 || targets.dtype() == DType::i64) &&
            (targets.dim() == 1 || (targets.dim() == 2 && targets.size(0) == batch)),
        kCtc, "the targets must be i32 or i64, and [", batch, ", longest] or a vector, got ", targets.dtype(),
        targets.shape());
  const Tensor steps = lengths_within("input_lengths", input_lengths, batch, x.size(0)).to(x.device());
  const Tensor given = lengths_within("target_lengths", target_lengths, batch, targets.size(-1));
  const Tensor lengths = given.to(x.device());
  const bool is_padded = targets.dim() == 2 || log_probs.dim() == 2;
  const Tensor labels = is_padded ? targets.reshape({batch, targets.size(-1)}) : side_by_side(targets, given);
  const Tensor states = states_for(labels.to(x.device()), lengths, options.blank);

  const Tensor emissions = gather_as({kCtc, 2}, x, states.expand({x.size(0), batch, states.size(1)}));
  const Tensor last = path_sums(map_onto(MapOp::clamp, emissions, {kNever, -kNever}), states, steps);
  // A path ends in the last label, or in the blank after it.
  const Tensor ends = gather_as({kCtc, 1}, pad(last, {1, 0}, {.value = kNever}),
                                2 * lengths.unsqueeze(1) + arange(2, {.device = x.device()}));
  Tensor losses = -logsumexp(ends, 1);
  losses = where(losses > -kNever / 2, options.zero_infinity ? 0 : std::numeric_limits<double>::infinity(), losses);
  if (options.reduction == Reduction::mean) losses = losses / maximum(lengths, 1);
  if (log_probs.dim() == 2) losses = losses.squeeze(0);
  return reduce_losses(kCtc, losses, options.reduction).to(loss_dtype(log_probs, log_probs));
}

}  // namespace ebb::nn
