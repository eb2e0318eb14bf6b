#include <ebb/ebb.hpp>
#include <ebb/train/train.hpp>

#include "distributed/world.hpp"
#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(DistributedFit, MatchesOneProcessWithTheWholeBatch) {
  manual_seed(0);
  const int64_t whole = 3 * int64_t{world().size()};
  const int64_t samples = 3 * whole + world().size() + 1;
  const datasets::TensorDataset data{randn({samples, 4}, {DType::f64}).to(default_device()),
                                     randint(0, 3, {samples}).to(default_device())};
  const auto run = [&](const train::Team& team, bool is_captured) {
    manual_seed(static_cast<uint64_t>(team.shard().rank));
    nn::Linear model(4, 3);
    model.to(DType::f64);
    model.to(default_device());
    optim::SGD optimizer(model.parameters(), {.lr = 0.3});
    const datasets::Loader loader(
        data, {.batch_size = whole / team.shard().count, .shuffle = true, .seed = 1, .shard = team.shard()});
    // Only the last process asks for the stop.
    const auto stop = [&](train::Status& status) {
      status.stop = team.shard().rank + 1 == team.shard().count && status.step == 5;
    };
    const train::History history = train::fit(model, optimizer, loader,
                                              {.epochs = 9,
                                               .validation = loader,
                                               .accumulate = 2,
                                               .clip_norm = 0.2,
                                               .capture = is_captured,
                                               .callbacks = {{.on_step = stop}},
                                               .world = team});
    return std::pair(model.weight.detach(), history);
  };
  const auto [expected, expected_history] = run({}, false);
  for (const bool is_captured : {false, true}) {
    const auto [weight, history] = run(world(), is_captured);
    EXPECT_MATCHES(weight, expected, 1e-12);
    ASSERT_EQ(history.size(), 2);
    for (const auto& [name, value] : expected_history[1]) EXPECT_NEAR(history[1].at(name), value, 1e-12) << name;
  }
}

TEST(DistributedFit, TheLoaderAndTheWorldMustAgree) {
  nn::Linear model(1, 1);
  optim::SGD optimizer(model.parameters(), {.lr = 1});
  const datasets::TensorDataset data{ones({8, 1}), ones({8})};
  EXPECT_REFUSED(train::fit(model, optimizer, datasets::Loader(data), {.world = world()}), "world.shard()");
  EXPECT_REFUSED(train::fit(model, optimizer, datasets::Loader(data, {.shard = world().shard()})), ".world = world");
}

}  // namespace
}  // namespace ebb::test
