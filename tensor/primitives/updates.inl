// The optimizers' updates of one element. A backend includes this file as it does formulas.inl.

template <class V>
using Moments = std::array<V, kMaxMoments>;

template <class V, class T>
EBB_FORMULA void update(const SgdFactors<T>& sgd, V gradient, V& parameter, Moments<V>& moments) {
  V& velocity = moments[0];
  if (sgd.weight_decay != 0) gradient = gradient + V(sgd.weight_decay) * parameter;
  if (sgd.momentum != 0) {
    velocity = V(sgd.momentum) * velocity + V(sgd.gradient_share) * gradient;
    gradient = sgd.nesterov ? gradient + V(sgd.momentum) * velocity : velocity;
  }
  parameter = parameter - V(sgd.lr) * gradient;
}

template <class V, class T>
EBB_FORMULA void update(const AdamFactors<T>& adam, V gradient, V& parameter, Moments<V>& moments) {
  auto& [mean, square, largest_square] = moments;
  if (adam.weight_decay != 0) gradient = gradient + V(adam.weight_decay) * parameter;
  mean = mean + V(adam.mean_share) * (gradient - mean);
  square = V(adam.beta2) * square + V(adam.square_share) * gradient * gradient;
  largest_square = adam.amsgrad ? select(square < largest_square, largest_square, square) : square;
  parameter = V(adam.shrinkage) * parameter -
              V(adam.step_size) * mean / (sqrt(largest_square) * V(adam.root_correction) + V(adam.eps));
}

template <class V, class T>
EBB_FORMULA void update(const RmspropFactors<T>& rmsprop, V gradient, V& parameter, Moments<V>& moments) {
  auto& [square, velocity, mean] = moments;
  if (rmsprop.weight_decay != 0) gradient = gradient + V(rmsprop.weight_decay) * parameter;
  square = V(rmsprop.alpha) * square + V(rmsprop.share) * gradient * gradient;
  if (rmsprop.centered) mean = mean + V(rmsprop.share) * (gradient - mean);
  V change = gradient / (sqrt(square - mean * mean) + V(rmsprop.eps));
  if (rmsprop.momentum != 0) change = velocity = V(rmsprop.momentum) * velocity + change;
  parameter = parameter - V(rmsprop.lr) * change;
}

template <class V, class T>
EBB_FORMULA void update(const AdagradFactors<T>& adagrad, V gradient, V& parameter, Moments<V>& moments) {
  V& squares = moments[0];
  if (adagrad.weight_decay != 0) gradient = gradient + V(adagrad.weight_decay) * parameter;
  squares = squares + gradient * gradient;
  parameter =
      parameter - V(adagrad.step_size) * gradient / (sqrt(squares + V(adagrad.initial_squares)) + V(adagrad.eps));
}
