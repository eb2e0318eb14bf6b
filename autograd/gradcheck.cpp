#include <algorithm>
#include <cmath>
#include <ebb/autograd/detail/gradients_or_zeros.hpp>
#include <ebb/autograd/grad.hpp>
#include <ebb/autograd/gradcheck.hpp>
#include <ebb/autograd/variable.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/prepared_weights.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/primitives/philox.hpp>
#include <numeric>

namespace ebb {

using namespace detail;

namespace {

using Values = std::vector<double>;

void check_nudgeable(std::string_view op, const std::string& which, const Tensor& input, double eps) {
  check(eps > 0, op, "eps must be positive, got ", eps);
  check(input.dtype() == DType::f64, op, which, " is ", input.dtype(), ", but finite differences need f64");
  check(!is_expanded(input.shape(), input.strides()), op, which,
        " is expanded, so its elements cannot move alone; clone() it");
  check(!impl(input).storage->is_read_only(), op, which, " lies in a const buffer; clone() it");
}

/// The derivative of every output with respect to one element of `input`.
Values central_difference(const std::function<Tensor()>& f, const Tensor& input, size_t element, double eps) {
  // An alias with a version of its own: the value comes back, so graphs that have saved `input` stay valid.
  Storage& storage = *impl(input).storage;
  settle(storage, Access::write);
  Tensor cell = make_tensor(array(input), std::make_shared<Storage>(input.device(), storage.address()));
  for (const int64_t index : unravel(static_cast<int64_t>(element), input.shape())) cell = cell[index];
  const auto original = cell.item<double>();
  const auto put = [&](double value) {
    settle(storage, Access::write);
    cell.fill_(value);
    outdate_prepared(storage);
  };
  const auto at = [&](double value) {
    put(value);
    try {
      Values outputs = f().to_vector<double>();
      put(original);
      return outputs;
    } catch (...) {
      put(original);
      throw;
    }
  };
  Values slopes = at(original + eps);
  const Values below = at(original - eps);
  check(slopes.size() == below.size(), "gradcheck", "the size of the output changes with the values of the input");
  for (size_t i = 0; i < slopes.size(); ++i) slopes[i] = (slopes[i] - below[i]) / (2 * eps);
  return slopes;
}

/// A description of the first wrong element of the Jacobian of `f` with respect to `input`.
std::optional<std::string> find_mismatch(const std::function<Tensor()>& f, const Tensor& input,
                                         const GradcheckOptions& options) {
  const Tensor output = f();
  std::vector<Values> jacobian;
  for (int64_t row = 0; row < output.numel(); ++row) {
    const Tensor seed = zeros({output.numel()}, {output.dtype(), output.device()});
    seed[row] = 1;
    jacobian.push_back(gradients_or_zeros(output, seed.reshape(output.shape()), {input}, false)[0].to_vector<double>());
  }
  for (size_t element = 0; element < static_cast<size_t>(input.numel()); ++element) {
    const Values numerical = central_difference(f, input, element, options.eps);
    for (size_t row = 0; row < jacobian.size(); ++row) {
      const double expected = numerical.at(row);
      const double computed = jacobian[row][element];
      if (std::isfinite(expected) &&
          std::abs(computed - expected) <= options.atol + options.rtol * std::abs(expected)) {
        continue;
      }
      return join({", element ", unravel(static_cast<int64_t>(element), input.shape()), ", output element ",
                   unravel(static_cast<int64_t>(row), output.shape()), ": backward gives ", computed,
                   " but finite differences give ", expected});
    }
  }
  return std::nullopt;
}

/// `label` says what `f` computes, where that is not the user's function itself.
bool jacobians_match(std::string_view op, const std::string& label, const std::function<Tensor()>& f,
                     const Tensors& inputs, const GradcheckOptions& options) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) continue;
    const std::string which = join({"input ", i});
    check_nudgeable(op, which, inputs[i], options.eps);
    if (const auto mismatch = find_mismatch(f, inputs[i], options)) {
      check(!options.raise_exception, op, label, which, *mismatch);
      return false;
    }
  }
  return true;
}

void check_has_variable(std::string_view op, const Tensors& inputs) {
  check(std::ranges::any_of(inputs, &Tensor::requires_grad), op, "no input requires a gradient; make one a variable()");
}

}  // namespace

Tensor numerical_gradient(const std::function<Tensor(const Tensor&)>& f, const Tensor& input,
                          const NumericalGradientOptions& options) {
  check_nudgeable("numerical_gradient", "the input", input, options.eps);
  Values gradient(static_cast<size_t>(input.numel()));
  for (size_t element = 0; element < gradient.size(); ++element) {
    const Values slopes = central_difference([&] { return f(input); }, input, element, options.eps);
    gradient[element] = std::accumulate(slopes.begin(), slopes.end(), 0.0);
  }
  return tensor(gradient, {.device = input.device()}).reshape(input.shape());
}

bool gradcheck(const std::function<Tensor(const Tensors&)>& f, const Tensors& inputs, const GradcheckOptions& options) {
  check_has_variable("gradcheck", inputs);
  const GradMode recording(true);
  return jacobians_match("gradcheck", "", [&] { return f(inputs); }, inputs, options);
}

bool gradgradcheck(const std::function<Tensor(const Tensors&)>& f, const Tensors& inputs,
                   const GradcheckOptions& options) {
  check_has_variable("gradgradcheck", inputs);
  const GradMode recording(true);
  // The output's gradient is one more input. Its values are arbitrary, and leave the user's random stream alone.
  const Tensor output = f(inputs);
  Values weights(static_cast<size_t>(output.numel()));
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = 0.5 + uniform_from<double>(philox(0, i)[0]);
  Tensors extended = inputs;
  extended.push_back(variable(tensor(weights, {.device = output.device()}).reshape(output.shape())));

  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) continue;
    const auto first_derivative = [&] { return gradients_or_zeros(f(inputs), extended.back(), {inputs[i]}, true)[0]; };
    const std::string label =
        join({"differentiating the gradient of input ", i, " (input ", inputs.size(), " is the upstream gradient): "});
    if (!jacobians_match("gradgradcheck", label, first_derivative, extended, options)) return false;
  }
  return true;
}

}  // namespace ebb
