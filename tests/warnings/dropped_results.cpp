// check.cmake compiles this. The lines that end in "warns" must give a warning, and no others.

#include <ebb/ebb.hpp>

using namespace ebb;

void drop_results(const Tensor& x, nn::Sequential& model, const nn::Dropout& dropout) {
  x.to(DType::f64);      // warns
  x.reshape({-1});       // warns
  x[0].to(Device::cpu);  // warns
  clamp(x, 0, 1);        // warns
  x * 2;                 // warns
  sort(x);               // warns
  nn::gelu(x);           // warns
  dropout(x);            // warns
  variable(x);           // warns

  x[0] *= 2;
  x.fill_(0).copy_(x);
  nn::init::uniform_(x);
  optim::clip_grad_norm_({x}, 1);
  model.load_state_dict({});
  model(x);
  const auto step = [](const Tensor& input) { return input; };
  step(x);
  capture(step)(x);
}
