#include <cmath>
#include <ebb/ebb.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/ops/fused.hpp>

#include "support/expect.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

void expect_same_with_gradients(const Tensor& actual, const Tensor& expected, const Tensors& inputs) {
  EXPECT_MATCHES(actual, expected, 1e-12);
  const GradOptions options{.grad_outputs = {randn_like(actual)}};
  const Tensors got = grad(actual, inputs, options);
  const Tensors wanted = grad(expected, inputs, options);
  for (size_t i = 0; i < inputs.size(); ++i) EXPECT_MATCHES(got[i], wanted[i], 1e-10) << "the gradient of input " << i;
}

Tensor draw(const Shape& shape) { return variable(randn(shape, {DType::f64}) / 4); }

TEST(Fused, NormsFollowTheirComposedFormOnSeveralThreads) {
  const Threads threads(3);
  manual_seed(1);
  for (const detail::Norm& norm :
       {detail::Norm{"", 0, 1e-3}, detail::Norm{"", 1, 1e-3}, detail::Norm{"", 1, 1e-3, false}}) {
    const Tensors x{draw({1100, 37}), draw({37}), draw({37})};
    expect_same_with_gradients(normalize(norm, x[0], x[1], x[2], x[0].dtype()).values,
                               normalize_composed(norm, x[0], x[1], x[2]), x);
  }
}

TEST(Fused, CellsFollowTheirComposedFormOnSeveralThreads) {
  using detail::Cell;
  const Threads threads(3);
  for_each_instruction_set([] {
    manual_seed(2);
    for (const Cell cell : {Cell::tanh, Cell::relu, Cell::gru, Cell::lstm}) {
      const int64_t rows = gates_of(cell) * 35;
      const Tensors x{draw({4, 130, rows}), draw({rows, 35}), draw({rows}), draw({130, states_of(cell) * 35})};
      const detail::RecurrentOperands operands{x[0], x[1], x[2], x[3], randint(0, 5, {130})};
      const detail::Recurrent recurrent{cell, cell == Cell::relu || cell == Cell::lstm};
      expect_same_with_gradients(recur(recurrent, operands), recur_composed(recurrent, operands), x);
    }
  });
}

TEST(Attention, LongSequencesGiveWhatTheFormulaDoes) {
  manual_seed(3);
  const Tensors x{draw({2, 600, 3}), draw({2, 550, 3}), draw({550, 2}), draw({600, 550})};
  for (const bool is_causal : {false, true}) {
    const Tensor scores = matmul(x[0], x[1].transpose(1, 2)) / 2 + x[3];
    const Tensor seen =
        is_causal ? masked_fill(scores, triu(ones({600, 550}, {DType::boolean}), 1), -INFINITY) : scores;
    expect_same_with_gradients(nn::scaled_dot_product_attention(x[0], x[1], x[2], {x[3], 0, is_causal, 0.5}),
                               matmul(softmax(seen, -1), x[2]), x);
  }
}

TEST(Attention, TheKernelFollowsItsComposedFormOnAnySizes) {
  const Threads threads(3);
  for_each_instruction_set([] {
    manual_seed(4);
    Dice dice(4);
    for (int trial = 0; trial < 30; ++trial) {
      const Shape keys{dice.between(1, 2), dice.between(1, 3), dice.between(1, trial == 0 ? 600 : 80),
                       dice.between(1, 20)};
      const int64_t queries = dice.between(1, trial % 3 == 1 ? 8 : 80);
      const auto any = [&](int64_t rows, int64_t columns) {
        return variable(dice.any_layout(randn({keys[0], keys[1], rows, columns}, {DType::f64})));
      };
      const Tensors x{any(queries, keys[3]), any(keys[2], keys[3]), any(keys[2], dice.between(1, 20))};
      const Tensor terms = randn({dice.coin() ? keys[1] : 1, queries, dice.coin() ? keys[2] : 1}, {DType::f64});
      const Tensor mask = dice.coin() ? masked_fill(terms, terms < -0.5, -INFINITY) : Tensor();
      const detail::Attention attention{0.3, dice.coin()};
      const Tensor expected = attend_composed(attention, x[0], x[1], x[2], mask);
      expect_same_with_gradients(attend(attention, x[0], x[1], x[2], mask), expected, x);
      EXPECT_MATCHES(attend(attention, x[0].to(DType::f32), x[1], x[2], mask), expected.to(DType::f32), 1e-5);
    }
  });
}

TEST(Attention, OneQueryOfGroupedHeadsGivesWhatTheFormulaDoes) {
  manual_seed(5);
  const Tensors x{draw({2, 6, 1, 5}), draw({2, 2, 21, 5}), draw({2, 2, 21, 3})};
  for (const Shape& shape : {Shape{21}, Shape{2, 1, 1, 21}, Shape{6, 1, 21}}) {
    const Tensor mask = randn(shape, {DType::f64});
    const Tensor scores = matmul(x[0], repeat_interleave(x[1], 3, 1).transpose(2, 3)) + mask;
    const auto attend_from = [&](nn::CausalAlignment alignment) {
      return nn::scaled_dot_product_attention(x[0], x[1], x[2], {mask, 0, true, 1, true, alignment});
    };
    const Tensor values = repeat_interleave(x[2], 3, 1);
    expect_same_with_gradients(attend_from(nn::CausalAlignment::lower_right), matmul(softmax(scores, -1), values), x);
    EXPECT_MATCHES(attend_from(nn::CausalAlignment::upper_left).detach(), values.slice(2, 0, 1).detach(), 1e-12);
  }
}

TEST(Attention, GroupsOfHeadsMustBeWhole) {
  const auto attend_with = [](const Shape& queries, const Shape& keys, bool enable_gqa) {
    return nn::scaled_dot_product_attention(ones(queries), ones(keys), ones(keys), {.enable_gqa = enable_gqa});
  };
  EXPECT_EQ(attend_with({4, 2, 8}, {2, 3, 8}, true).shape(), (Shape{4, 2, 8}));
  EXPECT_REFUSED(attend_with({4, 2, 8}, {3, 3, 8}, true), "must divide the query's");
  EXPECT_REFUSED(attend_with({4, 2, 8}, {0, 3, 8}, true), "must divide the query's");
  EXPECT_REFUSED(attend_with({2, 8}, {3, 8}, true), "must divide the query's");
  EXPECT_REFUSED(attend_with({4, 2, 8}, {2, 3, 8}, false), "broadcast");
}

TEST(Attention, MemoryIsLinearInTheLengthWithoutTheKernelToo) {
  // The most elements that results hold at one time.
  const auto peak_for = [](int64_t length) {
    std::map<std::weak_ptr<detail::Storage>, int64_t, std::owner_less<>> live;
    int64_t peak = 0;
    const TraceHook hook({}, [&](const TraceEvent& event) {
      if (event.kind != TraceEvent::Kind::primitive) return;
      live.emplace(detail::impl(event.outputs[0]).storage, event.outputs[0].numel());
      std::erase_if(live, [](const auto& entry) { return entry.first.expired(); });
      int64_t total = 0;
      for (const auto& [storage, count] : live) total += count;
      peak = std::max(peak, total);
    });
    const Tensor x = variable(ones({length, 2}));
    const Tensor bias = variable(zeros({length}));  // which the kernel does not take
    sum(nn::scaled_dot_product_attention(x, x, x, {bias, 0.1, true})).backward();
    return static_cast<double>(peak);
  };
  EXPECT_LT(peak_for(2048) / peak_for(1024), 2.1);
}

TEST(Recurrence, IsOneDirectionOfALayerWithItsGatesInAnyOrder) {
  manual_seed(3);
  const nn::LSTM layer(3, 4, {.bidirectional = true});
  const Tensor x = randn({5, 2, 3});
  const Tensor lengths = tensor({5, 2});
  const auto rotated = [&](const std::string& name) { return roll(layer.get_parameter(name + "_l0_reverse"), 4, 0); };
  nn::RecurrentWeights weights{
      rotated("weight_ih"), rotated("weight_hh"), rotated("bias_ih"), rotated("bias_hh"), {1, 2, 3, 0}};
  const auto [output, state] =
      nn::recurrence(nn::RecurrentKind::lstm, x, weights, {.lengths = lengths, .reverse = true});
  const nn::LSTMOutput expected = layer(x, {}, lengths);
  EXPECT_MATCHES(output, expected.output.slice(2, 4), 1e-6);
  EXPECT_MATCHES(state.c, expected.state.c[1], 1e-6);

  EXPECT_REFUSED(nn::recurrence(nn::RecurrentKind::gru, x, weights), "weight_ih");
  weights.gate_order = {0, 1, 2, 2};
  EXPECT_REFUSED(nn::recurrence(nn::RecurrentKind::lstm, x, weights), "each of the 4 gates once");
}

}  // namespace
}  // namespace ebb::test
