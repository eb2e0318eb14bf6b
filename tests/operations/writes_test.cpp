// Writes in place and subscripts, beyond their rows in the table. All on the tested device.

#include <ebb/ebb.hpp>

#include "operations/here.hpp"
#include "support/expect.hpp"

namespace ebb::test {
namespace {

using indexing::Ellipsis;

TEST(Writes, ALoopFillsAPlainTensor) {
  const Tensor w = variable(here(tensor({1.0, 2.0})));
  const Tensor out = here(zeros({4, 2}, {DType::f64}));
  out[0] = w;
  for (int64_t t = 1; t < 4; ++t) out[t] = out[t - 1].clone() * w;
  EXPECT_FALSE(out.is_leaf());
  sum(out).backward();
  EXPECT_MATCHES(w.grad(), tensor({10.0, 49.0}));
}

TEST(Writes, TheBackwardPassOfSuchALoopIsLinear) {
  const auto elements_written = [](int64_t steps) {
    const Tensor x = variable(here(ones({8})));
    const Tensor out = here(zeros({steps, 8}));
    for (int64_t t = 0; t < steps; ++t) out[t] = x;
    int64_t count = 0;
    const TraceHook hook({}, [&](const TraceEvent& event) {
      if (event.kind == TraceEvent::Kind::primitive) count += event.outputs[0].numel();
    });
    sum(out).backward();
    return count;
  };
  EXPECT_LT(elements_written(40), 3 * elements_written(20));
}

TEST(Writes, LeaveTheGradientsThatOthersHoldAlone) {
  const Tensor x = variable(here(ones({3})));
  const Tensor y = x * 2;
  y[0] = 5;
  const Tensor seed = here(ones({3}));
  EXPECT_MATCHES(grad(y, {x}, {.grad_outputs = {seed}, .retain_graph = true})[0], tensor({0.F, 2.F, 2.F}));
  EXPECT_MATCHES(seed, ones({3}));
  EXPECT_MATCHES(grad(sum(y * y), {y, x})[0], tensor({10.F, 4.F, 4.F}));
}

TEST(Writes, OverAValueThatBackwardNeedsAreNoticed) {
  const Tensor y = exp(variable(here(ones({2}))));
  y[0] += 1;
  EXPECT_REFUSED(sum(y).backward(), "that exp saved has since been overwritten");
}

struct PassesThrough : Function {
  Tensors forward(const Tensors& inputs) override { return inputs; }
  Tensors backward(const Tensors& gradients) override { return gradients; }
};

TEST(Writes, ThatAGraphWouldMissAreRefused) {
  const Tensor h = variable(here(ones({2}))) * 2;
  const Tensor hidden = [&] {
    const NoGrad no_grad;
    return h[0];
  }();
  EXPECT_REFUSED(hidden += h[1], "made under NoGrad");
  EXPECT_REFUSED(Function::apply<PassesThrough>({h})[0] += 1, "by a Function");
  EXPECT_REFUSED(checkpoint([](const Tensor& x) { return Tensor(x += 1); }, h), "checkpoint()");
  EXPECT_REFUSED(checkpoint([&] { return Tensor(h += 1); }), "from outside");
  EXPECT_MATCHES(h, full({2}, 2.0));
}

TEST(Writes, WorkWithinACheckpoint) {
  const Tensor x = variable(here(tensor({1.F, 2.F})));
  const auto f = [](const Tensor& input) {
    Tensor y = input * 3;
    y[0] *= input[1];
    return y;
  };
  sum(checkpoint(f, x)).backward();
  EXPECT_MATCHES(x.grad(), tensor({6.F, 6.F}));
}

TEST(Writes, ToIntegersLeaveTheGraph) {
  const Tensor counts = here(zeros({2}, {DType::i32}));
  counts.copy_(variable(here(ones({2}))));
  EXPECT_FALSE(counts.requires_grad());
  EXPECT_MATCHES(counts, tensor({1, 1}));
}

TEST(Subscripts, AssignmentReachesTheOriginalOnlyThroughATemporary) {
  const Tensor x = here(tensor({1, -2, 3, -4}));
  x[x < 0] = 0;
  x[tensor({0, 0})] += 5;
  x[tensor({1})] = x[tensor({2})];
  auto named = x[x > 0];
  named += 1;
  named = x[x > 3];
  named = named * 2;
  EXPECT_MATCHES(named, tensor({12}));
  EXPECT_MATCHES(x, tensor({6, 3, 3, 0}));
  EXPECT_REFUSED(x[x > 0].fill_(0), "index()");
  EXPECT_REFUSED(x[x > 0][0] = 0, "index()");
  EXPECT_REFUSED(x.index({x > 0}) = 0, "index()");
  EXPECT_REFUSED(x.clone()[x > 0] = 0, "nothing else can see");
  EXPECT_REFUSED(x.to(DType::f32).index_put_({0}, 1), "to()");
}

TEST(Subscripts, PassThroughCapturedSteps) {
  const Tensor x = here(tensor({1.F, 2.F, 3.F}));
  for (const bool frozen : {false, true}) {
    const auto step =
        capture([](const Tensor& values, const Tensor& rows) { return values[rows]; }, {.frozen = frozen});
    for (const int row : {0, 1, -1}) EXPECT_MATCHES(step(x[x > 0], here(tensor({row}))), x[row].unsqueeze(0));
  }
}

TEST(Subscripts, BadOnesAreRefusedByName) {
  const Tensor x = here(ones({2, 3}));
  EXPECT_REFUSED(x.index({0, 0, 0}), "for 3 dimensions, but the shape is [2, 3]");
  EXPECT_REFUSED(x.index({Ellipsis, Ellipsis}), "only one Ellipsis");
  EXPECT_REFUSED(x[x], "must be i32, i64 or bool, got f32");
  EXPECT_REFUSED(x[x[0] > 0], "a mask of shape [3] does not match");
  EXPECT_REFUSED(x.index({tensor({0, 1}), tensor({0, 1, 2})}), "index: ");
  EXPECT_REFUSED(x[tensor({0})] = ones({2}), "cannot write shape [2] into [1, 3]");
  EXPECT_REFUSED(x[tensor({-3})].to_vector<float>(), "index -3 is out of range");
  EXPECT_REFUSED(x.index({tensor({0}), tensor({3})}).to_vector<float>(), "index 3 is out of range for dimension 1");
}

TEST(Subscripts, ABadIndexLeavesNothingHalfWritten) {
  const Tensor x = ones({3});
  EXPECT_REFUSED(x.index_put_({tensor({0, 3})}, 0), "index 3 is out of range");
  EXPECT_REFUSED(x.index_add_(0, tensor({0, -1}), ones({2})), "index -1 is out of range");
  EXPECT_MATCHES(x, ones({3}));
}

TEST(ConstBuffers, AreReadAndNeverWritten) {
  static constexpr std::array kValues{1.F, 2.F};
  const Tensor x = from_blob(kValues.data(), {2});
  EXPECT_MATCHES(x * 2, tensor({2.F, 4.F}));
  EXPECT_REFUSED(x[0] = 0, "const pointer");
  EXPECT_REFUSED(apply<float>(x, [](float) { return 0.F; }), "const pointer");
  const auto step = capture([](const Tensor& target) { target += 1; }, {.frozen = true});
  for (int i = 0; i < 2; ++i) step(ones({2}));
  EXPECT_REFUSED(step(x), "const pointer");
}

}  // namespace
}  // namespace ebb::test
