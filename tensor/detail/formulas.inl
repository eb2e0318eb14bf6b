// The arithmetic of the elementwise primitives, written once for any value type V: SIMD lanes or a plain number.
//
// A backend includes this file inside a namespace of its own, once for each instruction set, after primitives.hpp.
// It supplies EBB_FORMULA (the function attributes) and, for V: operators, comparisons, select, abs, exp, log, sqrt,
// tanh and pow.

template <MapOp op, class V>
EBB_FORMULA V formula(V a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
  [[maybe_unused]] const V zero(0);
  [[maybe_unused]] const V one(1);
  // clang-format off
  if constexpr (op == MapOp::neg) return -a;
  else if constexpr (op == MapOp::abs) return abs(a);
  else if constexpr (op == MapOp::sign) return select(zero < a, one, select(a < zero, -one, zero));
  else if constexpr (op == MapOp::relu) return select(a < zero, zero, a);  // keeps NaN
  else if constexpr (op == MapOp::exp) return exp(a);
  else if constexpr (op == MapOp::log) return log(a);
  else if constexpr (op == MapOp::sqrt) return sqrt(a);
  else if constexpr (op == MapOp::tanh) return tanh(a);
  else if constexpr (op == MapOp::sigmoid) return one / (one + exp(-a));
  else if constexpr (op == MapOp::add) return a + b;
  else if constexpr (op == MapOp::sub) return a - b;
  else if constexpr (op == MapOp::mul) return a * b;
  else if constexpr (op == MapOp::div) return a / b;
  else if constexpr (op == MapOp::pow) return pow(a, b);
  else if constexpr (op == MapOp::eq) return select(a == b, one, zero);
  else if constexpr (op == MapOp::ne) return select(a == b, zero, one);
  else if constexpr (op == MapOp::lt) return select(a < b, one, zero);
  else if constexpr (op == MapOp::le) return select(a <= b, one, zero);
  else if constexpr (op == MapOp::gt) return select(b < a, one, zero);
  else if constexpr (op == MapOp::ge) return select(b <= a, one, zero);
  else if constexpr (op == MapOp::where) return select(a == zero, c, b);
  else if constexpr (op == MapOp::relu_grad) return select(b <= zero, zero, a);
  else if constexpr (op == MapOp::tanh_grad) return a * (one - b * b);
  else if constexpr (op == MapOp::sigmoid_grad) return a * (one - b) * b;
  else static_assert(sizeof(V) == 0, "this MapOp has no formula");
  // clang-format on
}

/// `velocity` is used only where there is momentum.
template <class V, class T>
EBB_FORMULA void update(const SgdFactors<T>& sgd, V gradient, V& parameter, V& velocity, V& /*unused*/) {
  if (sgd.weight_decay != 0) gradient = gradient + V(sgd.weight_decay) * parameter;
  if (sgd.momentum != 0) {
    velocity = V(sgd.momentum) * velocity + V(sgd.gradient_share) * gradient;
    gradient = sgd.nesterov ? gradient + V(sgd.momentum) * velocity : velocity;
  }
  parameter = parameter - V(sgd.lr) * gradient;
}

template <class V, class T>
EBB_FORMULA void update(const AdamFactors<T>& adam, V gradient, V& parameter, V& mean, V& square) {
  if (adam.weight_decay != 0) gradient = gradient + V(adam.weight_decay) * parameter;
  mean = mean + V(adam.mean_share) * (gradient - mean);
  square = V(adam.beta2) * square + V(adam.square_share) * gradient * gradient;
  parameter = parameter - V(adam.step_size) * mean / (sqrt(square) * V(adam.root_correction) + V(adam.eps));
}
