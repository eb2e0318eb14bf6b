// These run on the tested device: every backend's tests link this file.

#include "operations/table.hpp"

#include <ebb/ebb.hpp>

#include <set>
#include "support/expect.hpp"
#include "support/files.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

constexpr Variant kPlain{3, DType::f64};
constexpr double kTightF64 = 1e-12;
constexpr double kTightF32 = 1e-5;

/// A result under "y", and the arguments' gradients under "da", "db" and "dc".
using Outcome = std::map<std::string, Tensor>;

Tensors transformed(Tensors tensors, const std::function<Tensor(const Tensor&)>& change) {
  for (Tensor& tensor : tensors) tensor = change(tensor);
  return tensors;
}

Tensor real_to(const Tensor& tensor, DType dtype) {
  return is_floating_point(tensor.dtype()) ? tensor.to(dtype) : tensor;
}

Tensors as_variables(const Tensors& arguments) {
  return transformed(arguments, [](const Tensor& x) { return is_floating_point(x.dtype()) ? variable(x) : x; });
}

/// `prepare` may change the gradient that is sent back.
Outcome evaluate(const Operation& operation, const Tensors& values,
                 const std::function<Tensor(const Tensor&)>& prepare = std::identity()) {
  const Tensors arguments = as_variables(values);
  const Tensor result = operation(arguments);
  EXPECT_EQ(result.device(), tested_device());
  Outcome outcome{{"y", result}};
  if (!result.requires_grad()) return outcome;
  result.backward(prepare(upstream_for(result)));
  for (size_t i = 0; i < arguments.size(); ++i) {
    // An empty operand that cat() skips has no gradient, which is as good as an empty one.
    if (arguments[i].requires_grad() && arguments[i].numel() > 0) {
      outcome[{'d', static_cast<char>('a' + i)}] = arguments[i].grad();
    }
  }
  return outcome;
}

/// Only "refused", if PyTorch raised an error.
Outcome pytorch_outcome(const std::string& key) { return fixture_part("operations", key + "/"); }

/// `expected` is in f64 where `actual` is in `dtype`.
void expect_outcome(const Outcome& actual, const Outcome& expected, double tolerance, DType dtype = DType::f64) {
  ASSERT_FALSE(expected.empty()) << "the fixture lacks this row: run tests/fixtures/generate.py";
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, tensor] : expected) {
    EXPECT_MATCHES(actual.at(name), tensor.dtype() == DType::f64 ? tensor.to(dtype) : tensor, tolerance) << name;
  }
}

class Table : public testing::TestWithParam<size_t> {
 protected:
  const Operation& operation = operations()[GetParam()];
};

TEST_P(Table, MatchesPyTorchOnEveryLayoutAndInstructionSet) {
  for (const Variant& variant : variants(operation)) {
    SCOPED_TRACE(variant.key(operation));
    const Outcome expected = pytorch_outcome(variant.key(operation));
    const Tensors arguments = arguments_for(operation, variant);
    if (expected.contains("refused")) {
      EXPECT_THROW(operation(arguments), Error);
      continue;
    }
    for_each_instruction_set([&] {
      for (const Layout layout : kLayouts) {
        SCOPED_TRACE(testing::Message() << "layout " << static_cast<int>(layout));
        const auto laid_out = [&](const Tensor& x) { return with_layout(x, layout); };
        const auto in = [&](DType dtype) {
          return transformed(arguments, [&](const Tensor& x) { return laid_out(real_to(x, dtype)); });
        };
        if (variant.dtype == DType::f64) {
          expect_outcome(evaluate(operation, in(DType::f64), laid_out), expected, kTightF64);
        }
        expect_outcome(evaluate(operation, in(DType::f32), laid_out), expected, kTightF32, DType::f32);
      }
    });
  }
}

TEST_P(Table, HalfPrecisionFollowsDouble) {
  // One unit in the last place. The row lgamma_negative rounds its own argument twice, close to the function's poles.
  const double units = operation.name == "lgamma_negative" ? 4 : 1;
  for (const auto& [half, unit] : {std::pair(DType::f16, 0x1p-10), std::pair(DType::bf16, 0x1p-7)}) {
    const Tensors narrow =
        transformed(arguments_for(operation, kPlain), [dtype = half](const Tensor& x) { return real_to(x, dtype); });
    const Tensors wide = transformed(narrow, [](const Tensor& x) { return real_to(x, DType::f64); });
    const auto rounded = [dtype = half](const Tensor& x) { return x.to(dtype).to(x.dtype()); };
    expect_outcome(evaluate(operation, narrow), evaluate(operation, wide, rounded), units * unit, half);
  }
}

TEST_P(Table, ExpandedArgumentsActLikeTheirCopies) {
  for (const int64_t dim : {0, -1}) {
    const Tensors expanded = transformed(arguments_for(operation, kPlain), [&](const Tensor& x) {
      return x.dim() > 0 ? x.slice(dim, 0, 1).expand(x.shape()) : x;
    });
    const Tensors copies = transformed(expanded, [](const Tensor& x) { return with_layout(x, Layout::contiguous); });
    expect_outcome(evaluate(operation, expanded), evaluate(operation, copies), kTightF64);
  }
}

TEST_P(Table, DerivativesMatchFiniteDifferences) {
  const Tensors arguments = as_variables(arguments_for(operation, kPlain));
  const Tensor result = operation(arguments);
  ASSERT_EQ(result.requires_grad(), is_floating_point(result.dtype()));
  if (!result.requires_grad()) return;
  const GradcheckOptions strict{.atol = 1e-7, .rtol = 1e-6};
  EXPECT_TRUE(gradcheck(operation, arguments, strict));
  EXPECT_TRUE(gradgradcheck(operation, arguments, strict));
}

TEST_P(Table, EachArgumentGetsItsGradientWhenItAloneIsAVariable) {
  const Tensors values = arguments_for(operation, kPlain);
  const Outcome expected = pytorch_outcome(kPlain.key(operation));
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string name{'d', static_cast<char>('a' + i)};
    if (!expected.contains(name)) continue;
    Tensors arguments = values;
    arguments[i] = variable(values[i]);
    const Tensor result = operation(arguments);
    for (const bool create_graph : {true, false}) {
      const Tensors gradients =
          grad(result, {arguments[i]}, {.grad_outputs = {upstream_for(result)}, .create_graph = create_graph});
      EXPECT_MATCHES(gradients[0], expected.at(name), kTightF64) << name;
    }
  }
  const NoGrad no_grad;
  EXPECT_MATCHES(operation(as_variables(values)), expected.at("y"), kTightF64);
}

TEST_P(Table, ReplaysAgreeWithEagerRuns) {
  const auto f = [&](const Tensors& values, const Tensor& upstream) {
    const Tensors arguments = as_variables(values);
    Tensors outcome{operation(arguments)};
    if (outcome[0].requires_grad()) outcome[0].backward(upstream);
    for (const Tensor& argument : arguments) outcome.push_back(argument.grad());
    return outcome;
  };
  for (const Variant& variant : variants(operation)) {
    SCOPED_TRACE(variant.key(operation));
    if (pytorch_outcome(variant.key(operation)).contains("refused")) continue;
    const Tensors values = arguments_for(operation, variant);
    // The recording sees other values, so that none can be frozen unnoticed.
    const Tensors others = transformed(values, [](const Tensor& x) { return flip(x.flatten(), 0).reshape(x.shape()); });
    const Tensor upstream = upstream_for(operation(values));
    const Tensors expected = f(values, upstream);
    for (const bool is_frozen : {false, true}) {
      const auto step = capture(f, {.frozen = is_frozen});
      if (operation.shape_depends_on_values && is_frozen) {
        EXPECT_REFUSED(step(values, upstream), "capture()");
        continue;
      }
      for (int i = 0; i < 2; ++i) step(others, upstream * 2);
      const Tensors actual = step(transformed(values, [](const Tensor& x) { return x.clone(); }), upstream * 1);
      EXPECT_GE(step.stats().replays, is_frozen ? 2 : 1);
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_EQ(actual.at(i).defined(), expected[i].defined());
        if (!expected[i].defined()) continue;
        EXPECT_MATCHES(actual[i], expected[i], tested_device() == Device::cpu ? 0 : kTightF32) << "result " << i;
      }
    }
  }
}

/// The rows of what docs/tensors.md lists. A word stands for its own row and for those that add to it, as sum_dim does.
bool is_documented_for_complex(const std::string& name) {
  static const std::set<std::string> listed{
      "reshape", "flatten",   "squeeze", "unsqueeze",  "unflatten", "transpose", "permute", "expand",   "slice",
      "select",  "subscript", "clone",   "contiguous", "split",     "chunk",     "unbind",  "diagonal", "cat",
      "stack",   "gather",    "index",   "scatter",    "masked",    "neg",       "add",     "sub",      "mul",
      "div",     "pow",       "exp",     "log",        "sqrt",      "eq",        "ne",      "where",    "abs",
      "angle",   "sum",       "mean",    "cumsum",     "matmul",    "dot",       "outer",   "addmm",    "addmv",
      "addr",    "baddbmm",   "addbmm",  "einsum",     "convolve"};
  return listed.contains(name.substr(0, name.find('_'))) && !name.starts_with("log_softmax");
}

// No operation may take a complex tensor for something else.
TEST_P(Table, ComplexArgumentsAreRefusedOrKeepBothParts) {
  // Positive, or the logarithms and roots would rightly differ.
  const Tensors values = transformed(arguments_for(operation, kPlain),
                                     [](const Tensor& x) { return is_floating_point(x.dtype()) ? abs(x) : x; });
  const auto outcome = [&](double turn) {
    return operation(
        transformed(values, [&](const Tensor& x) { return is_floating_point(x.dtype()) ? complex(x, x * turn) : x; }));
  };
  const auto run = [&] { outcome(0); };
  if (!is_documented_for_complex(operation.name) && refuses(run, "")) {
    EXPECT_TRUE(refuses(run, "complex") || refuses(run, "c128"));
    return;
  }
  const Tensor expected = operation(values);
  const Tensor result = outcome(0);
  EXPECT_MATCHES(real(result), expected, kTightF64);
  if (is_complex(result.dtype())) {
    EXPECT_MATCHES(outcome(-0.5), conj(outcome(0.5)), kTightF64);
  }
}

INSTANTIATE_TEST_SUITE_P(Operations, Table, testing::Range(size_t{0}, operations().size()),
                         [](const auto& row) { return operations()[row.param].name; });

}  // namespace
}  // namespace ebb::test
