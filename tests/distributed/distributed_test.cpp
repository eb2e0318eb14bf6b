#include <ebb/ebb.hpp>

#include "distributed/world.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

nn::Sequential make_model(uint64_t seed) {
  manual_seed(seed);
  nn::Sequential model(nn::Conv2d(1, 2, 2), nn::Tanh(), nn::Flatten(), nn::Linear(8, 3));
  model.to(DType::f64);
  model.to(default_device());
  return model;
}

void train(nn::Sequential& model, const datasets::Loader& loader, const distributed::DataParallel* parallel,
           bool is_captured) {
  optim::SGD optimizer(model.parameters(), {.lr = 0.1, .momentum = 0.5});
  const auto step = [&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    nn::cross_entropy(model(x), y).backward();
    if (parallel != nullptr) parallel->average_gradients(x.size(0));
    optimizer.step();
  };
  const auto captured = capture(step);
  while (loader.epoch() < 3) {
    for (const auto& [x, y] : loader) is_captured ? captured(x, y) : step(x, y);
  }
  EXPECT_EQ(captured.stats().replays > 0, is_captured);
}

TEST(Distributed, GathersAndReducesInEachWay) {
  using enum distributed::ReduceOp;
  const auto values_of = [](const Tensor& ranks) { return stack({ranks + 2, 1 - ranks}, -1).to(DType::f32); };
  const Tensor all = values_of(arange(world().size()));
  const Tensor own = values_of(tensor(world().rank())).to(default_device());
  const auto gather = capture([&](const Tensor& x) { return world().all_gather(x * 2); }, {.frozen = true});
  for (const int scale : {1, 2, 3}) EXPECT_MATCHES(gather(own * scale), all * (2 * scale));
  EXPECT_MATCHES(world().all_gather(own > 0), all > 0);
  for (const auto& [op, expected] :
       {std::pair(avg, mean(all, 0)), {product, prod(all, 0)}, {min, amin(all, 0)}, {max, amax(all, 0)}}) {
    const Tensor values = own.clone();
    world().all_reduce(values, op);
    EXPECT_MATCHES(values, expected, 1e-6);
  }
  EXPECT_REFUSED(world().all_reduce(arange(2), avg), "avg needs f32 or f64");
  EXPECT_REFUSED(world().all_reduce(own, world().rank() == 0 ? min : max), "different call");
}

TEST(Distributed, ProcessesMatchOneWithTheirWholeBatch) {
  EXPECT_GT(world().size(), 1);
  const int64_t whole = 4 * int64_t{world().size()};
  manual_seed(0);
  const int64_t samples = 3 * whole + world().size() + 1;  // so the last batch splits unevenly
  const datasets::TensorDataset data{randn({samples, 1, 3, 3}, {DType::f64}).to(default_device()),
                                     randint(0, 3, {samples}).to(default_device())};
  nn::Sequential alone = make_model(0);
  train(alone, datasets::Loader(data, {.batch_size = whole, .shuffle = true, .seed = 0}), nullptr, false);
  for (const auto& [bucket_bytes, is_captured] : {std::pair(1, false), {70, true}, {1 << 20, true}}) {
    nn::Sequential model = make_model(static_cast<uint64_t>(world().rank()));
    const distributed::DataParallel parallel(model, world(), {bucket_bytes});
    train(model, datasets::Loader(data, {.batch_size = 4, .shuffle = true, .shard = world().shard()}), &parallel,
          is_captured);
    for (const auto& [name, values] : model.state_dict())
      EXPECT_MATCHES(values, alone.state_dict().at(name), 1e-12) << name;
  }
}

TEST(Distributed, CollectivesTakeAnyLayout) {
  const int count = world().size();
  const Tensor values = (arange(6).reshape({2, 3}) * (world().rank() + 1)).to(default_device()).transpose(0, 1);
  world().all_reduce(values);
  EXPECT_MATCHES(values, arange(6).reshape({2, 3}).transpose(0, 1) * (count * (count + 1) / 2));
  const Tensor own = full({3}, world().rank(), {DType::u8, default_device()});
  world().broadcast(own, count - 1);
  EXPECT_MATCHES(own, full({3}, count - 1, {DType::u8}));
  EXPECT_REFUSED(world().all_reduce(own), "got u8");
  world().barrier();
}

TEST(Distributed, OneProcessMayReplayWhileAnotherRecords) {
  const Tensor count = zeros({1});
  const auto f = [&](const Tensor& x) {
    const Tensor total = x * 2;
    world().all_reduce(total);
    count.fill_(1);  // needs nothing from the GPU, so a plan could move it forward
    world().all_reduce(count);
    return total;
  };
  for (const auto& step : {capture(f), capture(f, {.frozen = true})}) {
    for (int call = 0; call < 5; ++call) {
      if (world().rank() == 0) step.reset();
      EXPECT_MATCHES(step(ones({3}, {.device = default_device()})), full({3}, 2.0 * world().size()));
      EXPECT_MATCHES(count, full({1}, 1.0 * world().size()));
    }
  }
}

TEST(Distributed, AMissingGradientCountsAsZerosAndAFrozenOneStaysOut) {
  const nn::Linear model(2, 1);
  set_requires_grad(model.bias, false);
  const distributed::DataParallel parallel(model, world());
  if (world().rank() == 0) model.weight.set_grad(full({1, 2}, 1.0 * world().size()));
  parallel.average_gradients(1);
  EXPECT_MATCHES(model.weight.grad(), ones({1, 2}));
  EXPECT_FALSE(model.bias.grad().defined());
}

/// A row for each process.
Tensor gathered(const Tensor& own) {
  const Tensor rows = zeros({world().size(), own.numel()}, {DType::f64});
  rows[world().rank()] = own.detach().flatten();
  world().all_reduce(rows);
  return rows;
}

bool is_alike_everywhere(const Tensor& own) {
  const Tensor rows = gathered(own);
  return equal(rows, rows[0].expand(rows.shape()));
}

TEST(Distributed, AParameterThatNoProcessUsesStays) {
  for (const bool is_captured : {false, true}) {
    nn::Linear model(1, 1);
    model.to(default_device());
    nn::init::constant_(model.bias, 1);
    const distributed::DataParallel parallel(model, world());
    optim::SGD sgd(model.parameters(), {.lr = 0.1, .weight_decay = 0.5});
    const auto step = [&] {
      sgd.zero_grad();
      sum(model.weight).backward();
      parallel.average_gradients(1);
      sgd.step();
    };
    const auto captured = capture(step, {.frozen = world().rank() == 0});
    for (int i = 0; i < 3; ++i) is_captured ? captured() : step();
    EXPECT_MATCHES(model.bias, ones({1}));
  }
}

TEST(Distributed, BuffersStayAlike) {
  for (const bool broadcast_buffers : {true, false}) {
    nn::BatchNorm1d model(2);
    model.to(default_device());
    const distributed::DataParallel parallel(model, world(), {.broadcast_buffers = broadcast_buffers});
    const auto step = capture([&](const Tensor& x) {
      sum(model(x)).backward();
      parallel.average_gradients(x.size(0));
    });
    for (int i = 0; i < 3; ++i) step(randn({4, 2}, {.device = default_device()}) + world().rank());
    EXPECT_EQ(is_alike_everywhere(cat({model.running_mean, model.running_var})), broadcast_buffers);
  }
}

Tensor mask() { return nn::dropout(ones({64}, {.device = default_device()})); }

TEST(Distributed, ProcessesDrawDifferentlyWhileTheyTrainTogether) {
  manual_seed(1);
  const nn::Linear model(1, 1);
  {
    const distributed::DataParallel parallel(model, world());
    const distributed::DataParallel second(model, world());
    EXPECT_FALSE(is_alike_everywhere(mask()));
    manual_seed(2);
    EXPECT_FALSE(is_alike_everywhere(mask()));
    const LocalSeed common(3);
    EXPECT_TRUE(is_alike_everywhere(mask()));
  }
  EXPECT_TRUE(is_alike_everywhere(mask()));
}

TEST(Distributed, EachProcessResumesItsOwnStreamFromOneFile) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "run";
  manual_seed(static_cast<uint64_t>(world().rank()));
  nn::Linear model(1, 1);
  std::optional<distributed::DataParallel> parallel(std::in_place, model, world());
  const auto step = capture([&] {
    model.weight.set_grad(sum(rand({2 + 4 * int64_t{world().rank()}})).reshape({1, 1}));  // so the counters differ
    parallel->average_gradients(1);
  });
  for (int i = 0; i < 3; ++i) step();
  if (world().rank() == 0) mask();
  world().barrier();
  mask();

  save_checkpoint(path, {{"model", model}});
  const std::string own = read_file(path);
  const Tensor bytes = tensor(std::vector<uint8_t>(own.begin(), own.end()));
  world().broadcast(bytes);
  folder.write("run", {static_cast<const char*>(bytes.data_ptr()), own.size()});

  const Tensor expected = mask();
  load_checkpoint(path, {{"model", model}});
  EXPECT_MATCHES(mask(), expected);
  parallel.reset();
  manual_seed(9);
  load_checkpoint(path, {{"model", model}});
  parallel.emplace(model, world());
  EXPECT_MATCHES(mask(), expected);
}

TEST(Distributed, ModelsThatDifferAreRefusedByAll) {
  EXPECT_REFUSED(distributed::DataParallel(nn::Linear(2, 1 + world().rank()), world()), "models differ");
  nn::Linear model(2, 2);
  model.set_requires_grad(world().rank() == 0);
  EXPECT_REFUSED(distributed::DataParallel(model, distributed::World()), "frozen parameters");
}

TEST(Distributed, ACountInATensorMayChangeBetweenReplays) {
  const nn::Linear model(1, 1, {.bias = false});
  const distributed::DataParallel parallel(model, world());
  const auto step = capture(
      [&](const Tensor& samples) {
        model.weight.set_grad(full({1, 1}, 1.0 * world().rank()));
        parallel.average_gradients(samples);
      },
      {.frozen = true});
  for (const int counted : {0, 1, 0, 1}) {
    step(tensor(world().rank() == counted ? 3 : 0));
    EXPECT_EQ(model.weight.grad().item<double>(), counted);
  }
}

TEST(Distributed, CallsThatDifferAreRefusedByAll) {
  EXPECT_REFUSED(world().all_reduce(ones({world().rank()})), "at a different call");
  EXPECT_REFUSED(world().broadcast(ones({1}), world().rank()), "at a different call");
  const Tensor z = complex(ones({2}), full({2}, 1.0 * world().rank()));
  world().broadcast(z, 1);
  EXPECT_MATCHES(z, complex(ones({2}), ones({2})));
}

}  // namespace
}  // namespace ebb::test
