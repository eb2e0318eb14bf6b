// A captured step gives on every call what its function would.

#include <ebb/ebb.hpp>
#include <map>
#include <thread>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

TEST(Following, ANumberThatChanges) {
  float gain = 2;
  const auto step = capture([&](const Tensor& x) { return x * gain; });
  EXPECT_MATCHES(step(tensor({1.F, 2.F})), tensor({2.F, 4.F}));
  gain = 5;
  EXPECT_MATCHES(step(tensor({1.F, 2.F})), tensor({5.F, 10.F}));
}

TEST(Following, ABranchThatAccumulatesGradients) {
  const Tensor w = variable(zeros({1}));
  optim::SGD sgd({w}, {.lr = 1});
  int calls = 0;
  const auto step = capture([&] {
    sum(w).backward();
    if (++calls % 4 != 0) return;
    sgd.step();
    sgd.zero_grad();
  });
  for (int i = 0; i < 16; ++i) step();
  EXPECT_EQ(w.item<float>(), -16);
  EXPECT_EQ(step.stats().recordings, 3);
}

TEST(Following, APointerToAnotherModel) {
  const NoGrad no_grad;
  const std::array<nn::Linear, 2> models{nn::Linear(40, 40), nn::Linear(40, 40)};
  const nn::Linear* model = nullptr;
  const auto step = capture([&](const Tensor& x) { return (*model)(x); });
  const Tensor x = randn({64, 40});
  for (size_t i = 0; i < 8; ++i) {
    model = &models[i % 2];
    EXPECT_MATCHES(step(x), (*model)(x));
  }
  EXPECT_EQ(step.stats().recordings, 1);
}

TEST(Following, AnyChangeToAClosedOverHandleOrItsContainer) {
  Tensors memory;
  Tensor bias;
  const auto step = capture([&] { return nn::linear(memory[0], ones({1, 1}), bias); });
  for (int i = 0; i < 6; ++i) {
    memory = {full({1}, 1.0 * i)};
    if (i >= 3) bias = full({1}, 10.0 * i);
    EXPECT_EQ(step().item<int>(), i >= 3 ? 11 * i : i);
  }
}

TEST(Following, TensorsThatTheStepKeepsOrSwaps) {
  Tensor front = zeros({});
  Tensor back = zeros({});
  Tensors losses;
  const auto step = capture([&] {
    back = front + 1;
    std::swap(front, back);
    losses.push_back(front * 2);
  });
  for (int i = 0; i < 5; ++i) step();
  EXPECT_MATCHES(stack(losses), tensor({2.F, 4.F, 6.F, 8.F, 10.F}));
  EXPECT_EQ(step.stats().replays, 4);
}

TEST(Following, AKeptCloneDoesNotSeeLaterWritesToItsSource) {
  const auto step = capture([](const Tensor& x) {
    const Tensor h = x * 1;
    Tensors history;
    for (int i = 0; i < 3; ++i) history.push_back((h += x).clone());
    return history;
  });
  for (int i = 0; i < 2; ++i) EXPECT_MATCHES(stack(step(ones({}))), tensor({2.F, 3.F, 4.F}));
}

TEST(Following, ValuesThatAreReadInside) {
  const auto step = capture([](const Tensor& x) {
    const Tensor doubled = x * 2;
    return sum(doubled).item<float>() > 0 ? doubled + 1 : masked_select(doubled, doubled < -3);
  });
  for (int i = 0; i < 3; ++i) {
    EXPECT_MATCHES(step(tensor({1.F, 2.F})), tensor({3.F, 5.F}));
    EXPECT_MATCHES(step(tensor({-1.F, -2.F})), tensor({-4.F}));
  }
}

TEST(Following, TheHostsWritesAndReadsBetweenTwoOperations) {
  float cell = 0;
  const Tensor blob = from_blob(&cell, {});
  const auto step = capture([&](const Tensor& x) {
    cell = 1;
    const Tensor first = x + blob;
    cell = 10;
    blob.copy_(first + blob);
    const Tensor own = x * cell;
    const Tensor before = own * 1;
    own.data<float>()[0] += 1000;
    return own + before;
  });
  for (int i = 1; i < 4; ++i) EXPECT_EQ(step(full({}, 1.0 * i)).item<int>(), 1000 + 2 * i * (i + 11));
}

TEST(Following, FilesAndLoadersInside) {
  const TemporaryFolder folder;
  const datasets::Loader loader({arange(6.0), arange(6.0)}, {.batch_size = 2, .num_workers = 1});
  const auto step = capture([&](const Tensor& x) {
    Tensor total = x * 1;
    for (const auto& [inputs, targets] : loader) total = total + sum(inputs);
    save_npz(folder.path() / "a.npz", {{"total", total * 2}});
    save_safetensors(folder.path() / "a.safetensors", {{"total", load_npz(folder.path() / "a.npz").at("total") + 1}});
    return load_safetensors(folder.path() / "a.safetensors").at("total") * 1;
  });
  for (int i = 0; i < 3; ++i) EXPECT_EQ(step(full({}, 1.0 * i)).item<int>(), 2 * (15 + i) + 1);
}

TEST(Following, AnErrorComesWhereItWouldEagerly) {
  const Tensor count = zeros({});
  int finished = 0;
  const auto step = capture([&](const Tensor& index, bool is_computed) {
    count += 1;
    const Tensor picked = index_select(ones({2}), 0, is_computed ? (index * 1.0).to(DType::i64) : index);
    count += 10;
    ++finished;
    return picked;
  });
  for (const bool is_computed : {false, true}) {
    for (int i = 0; i < 3; ++i) step(tensor({1}), is_computed);
    EXPECT_REFUSED(step(tensor({7}), is_computed), "index 7");
  }
  EXPECT_EQ(finished, 6);
  EXPECT_EQ(count.item<int>(), 68);
}

TEST(Following, AWriteThatWouldBeLostIsStillRefused) {
  const Tensor x = ones({2});
  EXPECT_REFUSED(capture([&] { x.to(DType::f64) /= 2; })(), "temporary copy");
  EXPECT_EQ(capture([&] { return sum((x * 3).to(DType::f64) /= 2); })().item<int>(), 3);
}

TEST(Following, ATensorThatRanOutOfMemoryDoesNotPassForAGoodOne) {
  Tensor kept;
  const auto step = capture([&] { kept = sum(ones({int64_t{1} << 50})); });
  EXPECT_THROW(step(), OutOfMemoryError);
  EXPECT_REFUSED(kept.item<float>(), "an earlier error");
  EXPECT_EQ(capture([] { return empty({3}); })().fill_(2)[1].item<int>(), 2);
}

TEST(Following, GradientsPassIntoAndOutOfTheStep) {
  const Tensor w = variable(full({1}, 3.0));
  const auto square = capture([](const Tensor& x) { return x * tanh(x * 0) + x * x; });
  for (int i = 0; i < 3; ++i) sum(square(w * 2)).backward();
  EXPECT_EQ(w.grad().item<int>(), 3 * 24);
}

TEST(Following, AResultSharesWhatTheFunctionsWould) {
  const Tensor total = zeros({});
  const auto step = capture([&] { return total += 1; });
  const Tensor first = step();
  step();
  EXPECT_EQ(first.item<int>(), 2);
}

TEST(Following, ModesOfTheCallerAndOfTheStep) {
  const Tensor w = variable(ones({2, 2}));
  nn::Dropout dropout(1);
  const auto step = capture([&](const Tensor& x) {
    dropout.train(!dropout.is_training());
    return dropout(matmul(x, w));
  });
  const Tensor x = ones({2, 2});
  for (int i = 0; i < 4; ++i) {
    EXPECT_TRUE(step(x).requires_grad());
    const NoGrad no_grad;
    EXPECT_EQ(sum(step(x)).item<int>(), i % 2 == 0 ? 0 : 8);
    const Autocast autocast;
    EXPECT_EQ(step(x).dtype(), DType::bf16);
  }
}

TEST(Following, TakesAndReturnsAnyType) {
  const nn::GRU gru(2, 3);
  const auto step = capture([&](const std::map<std::string, Tensor>& inputs, double scale, std::string& log) {
    log += '.';
    return gru(inputs.at("x") * scale);
  });
  const Tensor x = randn({4, 1, 2});
  std::string log;
  for (int i = 0; i < 5; ++i) {
    const nn::RNNOutput result = step(std::map<std::string, Tensor>{{"x", x}}, 0.1 * i, log);
    EXPECT_MATCHES(result.output, gru(x * (0.1 * i)).output);
  }
  EXPECT_EQ(log, ".....");
  struct Opaque;
  struct Tagged {
    int tag;
    union {
      int whole;
      float real;
    };
  };
  const auto tag_of =
      capture([](const Opaque* /*handle*/, const Tagged& value, const auto& /*other*/) { return value.tag; });
  EXPECT_EQ(tag_of(nullptr, Tagged{4, {0}}, std::array<float, 2048>{}), 4);
  EXPECT_EQ(*capture([](std::unique_ptr<int> own) { return own; })(std::make_unique<int>(3)), 3);
}

TEST(Following, WorkThatTheStepHandsToOtherThreads) {
  const Tensor state = ones({});
  const auto step = capture([&](const Tensor& x) {
    const Tensor before = x + state;
    const Tensor rows = empty({2});
    std::thread([&] { state *= 2; }).join();
    const Tensor held = x * 10;
    {
      const std::jthread first([&] { rows[0] = held; });
      const std::jthread second([&] { rows[1] = held + before; });
    }
    return sum(rows);
  });
  for (int i = 0; i < 4; ++i) EXPECT_EQ(step(ones({})).item<int>(), 21 + (1 << i));
}

TEST(Following, ThreadsThatWriteRowsOfOneTensor) {
  const Tensor rows = zeros({2, 1});
  const auto work = [&](int64_t own) {
    const auto step = capture([&](const Tensor& x) { rows[own].copy_(x) += 1; });
    for (int i = 0; i < 3000; ++i) {
      step(full({1}, 1.0 * i));
      ASSERT_EQ(rows[own].item<int>(), i + 1);
    }
  };
  const std::jthread other(work, 0);
  work(1);
}

TEST(Following, ThreadsThatShareTheRandomStreamDrawEachNumberOnce) {
  const auto draws_of = [](bool is_captured) {
    manual_seed(1);
    Tensors all(100);
    const auto work = [&](size_t first) {
      const auto f = [] { return rand({1}) * 2; };
      const auto step = capture(f);
      for (size_t i = first; i < all.size(); i += 2) all[i] = is_captured ? step() : f();
    };
    {
      const std::jthread other(work, 0);
      work(1);
    }
    return sort(cat(all)).values;
  };
  EXPECT_MATCHES(draws_of(true), draws_of(false));
}

TEST(Following, HooksSeeEachOperationAndAnInnerCaptureJoinsTheOuter) {
  const auto inner = capture([](const Tensor& x) { return exp(x); });
  const auto outer = capture([&](const Tensor& x) { return inner(x) + 1; });
  for (int i = 0; i < 3; ++i) EXPECT_MATCHES(outer(full({}, i * 1.0)), exp(full({}, i * 1.0)) + 1);
  EXPECT_NE(outer.plan().find("exp + add"), std::string::npos) << outer.plan();
  const Tensor x = zeros({});
  std::string seen;
  const TraceHook hook([&](const TraceEvent& event) { seen += event.name; }, {});
  outer(x);
  EXPECT_EQ(seen, "expadd");
  EXPECT_EQ(outer.stats().eager_calls, 1);
}

TEST(Following, ThreadsTakeTurns) {
  const auto step = capture([](const Tensor& x) { return sum(x * x); });
  const auto work = [&](int value) {
    for (int i = 0; i < 200; ++i) EXPECT_EQ(step(full({3}, value * 1.0)).item<int>(), 3 * value * value);
  };
  const std::jthread other(work, 2);
  work(3);
}

TEST(Following, ManySmallShapesAreNotAllCompiledButAFrequentOneIs) {
  const auto step = capture([](const Tensor& x) { return tanh(x) + 1; });
  for (int64_t length = 1; length <= 640; ++length) EXPECT_MATCHES(step(zeros({length})), ones({length}));
  EXPECT_LT(step.stats().recordings, 20);
  const int64_t replays = step.stats().replays;
  for (int i = 0; i < 3000; ++i) step(zeros({20'000}));
  EXPECT_GT(step.stats().replays, replays + 1000);
}

TEST(Following, AStepOfAnyLength) {
  const Tensor w = variable(full({2}, 1.5));
  const auto f = [&] {
    Tensor h = ones({2});
    for (int i = 0; i < 3000; ++i) h = tanh(h * w);
    return grad(sum(h), {w})[0];
  };
  const auto step = capture(f);
  for (int i = 0; i < 2; ++i) EXPECT_MATCHES(step(), f());
}

}  // namespace
}  // namespace ebb::test
