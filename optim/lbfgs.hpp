#pragma once

#include <deque>
#include <ebb/optim/optimizer.hpp>
#include <functional>

namespace ebb::optim {

/// Whether LBFGS takes a step as it is, or searches along it.
enum class LineSearch : uint8_t { none, strong_wolfe };

/// For LBFGS.
struct LBFGSOptions {
  double lr = 1;
  /// Of each step().
  int64_t max_iter = 20;
  /// Defaults to a quarter more than max_iter.
  std::optional<int64_t> max_eval{};
  double tolerance_grad = 1e-7;
  double tolerance_change = 1e-9;
  int64_t history_size = 100;
  LineSearch line_search_fn = LineSearch::none;
};

/// Limited-memory BFGS, as torch.optim.LBFGS. It has one group, on one device, and reads values as it goes.
class LBFGS : public Optimizer {
 public:
  explicit LBFGS(const Tensors& parameters, const LBFGSOptions& options = {});

  /// `closure` clears the gradients, computes the loss, calls backward() and returns the loss. It is called several
  /// times, and its first result is returned.
  Tensor step(const std::function<Tensor()>& closure);
  /// Throws: this optimizer needs the closure.
  void step() override;

 private:
  /// One earlier move, and how the gradient changed over it.
  struct Memory {
    Tensor move, change;
    double curvature;
  };

  void save_shared_state(StateDict& state) const override;
  void check_shared_state(detail::StateCheck& checker) const override;
  void load_shared_state(const StateDict& state) override;

  [[nodiscard]] Tensor flat_gradient() const;
  void add_to_parameters(const Tensor& flat);
  [[nodiscard]] Tensor direction_for(const Tensor& gradient);

  LBFGSOptions options_;
  std::deque<Memory> history_;
  double scale_ = 1;  // of the first guess at the inverse Hessian
  Tensor last_move_, last_gradient_;
};

}  // namespace ebb::optim
