#include <ebb/tensor/ops/map.hpp>
#include <limits>

#include "gpu/compare.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

using detail::MapOp;

Tensor special_values() {
  return tensor({0.0, -0.0, 1.0, -1.0, 0.5, -2.0, 3.0, 0.1, 17.25, -90.0, 200.0, 1e-6, 1e-30, kInfinity, -kInfinity,
                 std::numeric_limits<double>::quiet_NaN()});
}

Tensor apply(const detail::MapInfo& op, const Tensors& x) {
  if (op.op == MapOp::where) return where(x[0] > 0, x[0], x[1]);
  return op.arity == 1 ? detail::map(op.op, {x[0]}) : detail::map(op.op, {x[0], x[1]});
}

TEST(Kernels, EveryFormulaOnEveryPairOfSpecialValuesInPacksAndStrided) {
  for (const detail::MapInfo& op : detail::kMapOps) {
    for (const DType dtype : kGpuDtypes) {
      if (dtype == DType::boolean && op.kind == detail::MapKind::numeric) continue;
      if (is_floating_point(dtype) && op.kind == detail::MapKind::integral) continue;
      SCOPED_TRACE(testing::Message() << op.name << ' ' << dtype);
      const Tensor values = (is_floating_point(dtype) ? special_values() : arange(-8, 8) * arange(16)).to(dtype);
      const double tolerance = rounding_of(is_floating_point(dtype) ? dtype : DType::f32);
      for (const Layout layout : {Layout::contiguous, Layout::gapped}) {
        const Tensor spread = with_layout(values, layout);
        expect_as_on_cpu([&](const Tensors& x) { return apply(op, x); }, {spread, spread.unsqueeze(1)}, tolerance);
      }
    }
  }
}

TEST(Kernels, ArithmeticIsBitForBitAtAnyLengthAlignmentAndBroadcast) {
  manual_seed(1);
  Dice dice(1);
  for (int trial = 0; trial < 150; ++trial) {
    const DType dtype = kFloatingDtypes.at(trial % 4);
    const Shape shape{dice.between(1, 3), dice.between(1, 5),
                      dice.coin() ? 8 * dice.between(1, 4) : dice.between(1, 40)};
    Tensors operands;
    for (int i = 0; i < 3; ++i) {
      Shape own = shape;
      for (int64_t& size : own) size = dice.between(0, 3) == 0 ? 1 : size;
      const int64_t margin = dice.coin() ? 0 : dice.between(1, 8);
      own[-1] += margin;
      operands.push_back(randn(own, {dtype}).slice(-1, margin));
    }
    SCOPED_TRACE(testing::Message() << "trial " << trial);
    expect_as_on_cpu([](const Tensors& x) { return where(x[0] < x[2], x[0] * x[1] + 0.1, x[2] / x[1]); }, operands);
  }
}

TEST(Kernels, LongTensorsAreMappedInPlaceToTheirLastElement) {
  const auto update = [](const Tensors& x) { return (x[0].slice(0, 0, -3).clone() *= 3) += x[0].slice(0, 3); };
  for (const DType dtype : {DType::f32, DType::i32}) expect_as_on_cpu(update, {arange(70'005, {dtype})});
}

TEST(Kernels, AFactorPastTheRangeOfAHalfKeepsItsValue) {
  expect_as_on_cpu([](const Tensors& x) { return x[0] * x[1] / 1e6; },
                   {full({16}, 0x1p-10, {DType::f16}), tensor(1e6F)});
}

TEST(Kernels, EveryDtypeConvertsToEveryOther) {
  const Tensor values = cat({special_values(), tensor({255.9, 256.0, -129.0, 65'520.0, 3e9, 1e19, 16'777'217.0})});
  for (const DType from : kGpuDtypes) {
    for (const DType to : kGpuDtypes) {
      SCOPED_TRACE(testing::Message() << from << " to " << to);
      for (const Layout layout : {Layout::contiguous, Layout::gapped}) {
        expect_as_on_cpu([&](const Tensors& x) { return x[0].to(to).clone(); }, {with_layout(values.to(from), layout)});
      }
    }
  }
}

TEST(Kernels, WritesThroughViewsTouchNothingElse) {
  const auto write = [](const Tensors& x) {
    Tensor target = x[0].clone();
    target.slice(1, 1, {}, 3) = 7;
    target.slice(1, 8, 16) = target.slice(1, 4, 12);
    target[2].slice(0, 0, 13) = x[0][0].slice(0, 8, 21);
    return target;
  };
  for (const DType dtype : kGpuDtypes) expect_as_on_cpu(write, {arange(96).reshape({4, 24}).to(dtype)});
}

TEST(Kernels, OneSeedGivesOneStreamOnBothDevices) {
  const auto draws = [](Device first, Device second) {
    manual_seed(7);
    Tensors results{randint(-5, int64_t{1} << 40, {33}, {.device = first}), randperm(20, {.device = second})};
    for (const DType dtype : kFloatingDtypes) {
      results.push_back(rand({dtype == DType::f32 ? 40'001 : 5}, {dtype, first}));
      results.push_back(randn({101}, {dtype, second}));
    }
    return results;
  };
  const Tensors expected = draws(Device::cpu, Device::cpu);
  for (const Tensors& actual : {draws(gpu(), gpu()), draws(Device::cpu, gpu()), draws(gpu(), Device::cpu)}) {
    for (size_t i = 0; i < actual.size(); ++i) {
      const bool is_normal = i % 2 == 1;  // which goes through each device's own logarithm and sine
      EXPECT_MATCHES(actual[i], expected[i], is_normal ? rounding_of(expected[i].dtype()) : 0) << i;
    }
  }
}

}  // namespace
}  // namespace ebb::test
