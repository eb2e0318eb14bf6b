#include <cmath>
#include <ebb/optim/detail/line_search.hpp>
#include <ebb/optim/lbfgs.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/flat_views.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/ops/state_check.hpp>
#include <ebb/tensor/reduction.hpp>
#include <utility>

namespace ebb::optim {

using namespace detail;

namespace {

// As in PyTorch.
constexpr double kLeastCurvature = 1e-10;
constexpr double kSmallestMove = 1e-9;

/// Again in f64 where the products may have left the range of f32.
double inner(const Tensor& a, const Tensor& b) {
  const auto product = dot(a, b).item<double>();
  return std::isnormal(static_cast<float>(product))
             ? product
             : dot(a.to(widest_float(a.device())), b.to(widest_float(a.device()))).item<double>();
}

double largest_magnitude(const Tensor& values) { return max(abs(values)).item<double>(); }

std::string history_key(size_t index, const char* name) { return join({"history.", index, ".", name}); }

}  // namespace

LBFGS::LBFGS(const Tensors& parameters, const LBFGSOptions& options) : Optimizer("LBFGS"), options_(options) {
  check(options.max_iter > 0 && options.history_size > 0, name(), "max_iter and history_size must be positive");
  add_group(parameters, options.lr);
}

void LBFGS::step() { fail(name(), "step() needs a closure that computes the loss and its gradients"); }

void LBFGS::save_shared_state(StateDict& state) const {
  if (!last_move_.defined()) return;
  state.insert({{"last_move", last_move_}, {"last_gradient", last_gradient_}});
  for (size_t i = 0; i < history_.size(); ++i)
    state.insert({{history_key(i, "move"), history_[i].move}, {history_key(i, "change"), history_[i].change}});
}

void LBFGS::check_shared_state(StateCheck& checker) const {
  if (!checker.has("last_move")) return;
  const Shape flat{total_numel(parameters())};
  checker.expect("last_move", flat);
  checker.expect("last_gradient", flat);
  for (size_t i = 0; std::cmp_less(i, options_.history_size) && checker.has(history_key(i, "move")); ++i) {
    checker.expect(history_key(i, "move"), flat);
    checker.expect(history_key(i, "change"), flat);
  }
}

void LBFGS::load_shared_state(const StateDict& state) {
  // The parameters may still wait for their own values, on the meta device.
  TensorOptions options{DType::f32, parameters().front().device()};
  for (const Tensor& parameter : parameters()) {
    if (parameter.dtype() == DType::f64) options.dtype = DType::f64;
  }
  const auto vector = [&](const std::string& name) {
    return state.contains(name) ? empty(state.at(name).shape(), options).copy_(state.at(name).detach()) : Tensor();
  };
  last_move_ = vector("last_move");
  last_gradient_ = vector("last_gradient");
  history_.clear();
  scale_ = 1;
  for (size_t i = 0; state.contains(history_key(i, "move")); ++i) {
    Memory memory{vector(history_key(i, "move")), vector(history_key(i, "change")), 0};
    memory.curvature = inner(memory.change, memory.move);
    scale_ = memory.curvature / inner(memory.change, memory.change);
    history_.push_back(memory);
  }
}

Tensor LBFGS::flat_gradient() const {
  Tensors parts;
  for (const Tensor& parameter : parameters()) {
    const Tensor gradient = parameter.grad().defined() ? parameter.grad() : zeros_like(parameter);
    parts.push_back(gradient.flatten().to(widened(gradient.dtype())));
  }
  return cat(parts);
}

void LBFGS::add_to_parameters(const Tensor& flat) {
  const Tensors moves = views_like(flat, parameters());
  for (size_t i = 0; i < moves.size(); ++i) {
    precise_values(i) += moves[i];
    round_to_parameter(i);
  }
}

/// The two-loop recursion.
Tensor LBFGS::direction_for(const Tensor& gradient) {
  if (last_move_.defined()) {
    const Tensor change = gradient - last_gradient_;
    if (const double curvature = inner(change, last_move_); curvature > kLeastCurvature) {
      if (std::ssize(history_) == options_.history_size) history_.pop_front();
      history_.push_back({last_move_, change, curvature});
      scale_ = curvature / inner(change, change);
    }
  }
  last_gradient_ = gradient;
  Tensor direction = -gradient;
  Tensors shares(history_.size());
  for (size_t i = history_.size(); i-- > 0;) {
    shares[i] = dot(history_[i].move, direction) / history_[i].curvature;
    direction -= shares[i] * history_[i].change;
  }
  direction *= scale_;
  for (size_t i = 0; i < history_.size(); ++i) {
    direction += (shares[i] - dot(history_[i].change, direction) / history_[i].curvature) * history_[i].move;
  }
  return direction;
}

Tensor LBFGS::step(const std::function<Tensor()>& closure) {
  const NoGrad no_grad;
  const int64_t max_evaluations = options_.max_eval.value_or(options_.max_iter * 5 / 4);
  int64_t evaluations = 0;
  Tensor first_loss;
  const auto evaluate = [&] {
    const GradMode recording(true);
    const Tensor loss = closure();
    if (evaluations++ == 0) first_loss = loss;
    const NoGrad reading;
    return Probe{0, loss.item<double>(), 0, flat_gradient()};
  };

  Probe here = evaluate();
  for (int64_t iteration = 1; largest_magnitude(here.gradient) > options_.tolerance_grad; ++iteration) {
    const double distance = lr() * (last_move_.defined() ? 1 : std::min(1.0, 1 / asum(here.gradient).item<double>()));
    const Tensor direction = direction_for(here.gradient);
    const Probe origin{0, here.loss, inner(here.gradient, direction), here.gradient};
    last_move_ = direction * distance;
    if (origin.slope > -options_.tolerance_change) break;

    const bool searches = options_.line_search_fn == LineSearch::strong_wolfe;
    if (searches) {
      Tensors start;
      for (size_t i = 0; i < parameters().size(); ++i) start.push_back(precise_values(i).clone());
      const auto probe = [&](double at) {
        add_to_parameters(direction * at);
        const Probe found = evaluate();
        for (size_t i = 0; i < start.size(); ++i) {
          precise_values(i).copy_(start[i]);
          round_to_parameter(i);
        }
        return Probe{at, found.loss, inner(found.gradient, direction), found.gradient};
      };
      here = search_strong_wolfe(probe, origin, distance,
                                 {kSmallestMove / largest_magnitude(direction), max_evaluations - evaluations});
      last_move_ = direction * here.distance;
    }
    add_to_parameters(last_move_);
    if (iteration == options_.max_iter) break;
    if (!searches) here = evaluate();
    const double progress = std::min(largest_magnitude(last_move_), std::abs(here.loss - origin.loss));
    if (evaluations >= max_evaluations || progress < options_.tolerance_change) break;
  }
  return first_loss;
}

}  // namespace ebb::optim
