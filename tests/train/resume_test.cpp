#include <csignal>

#include "train/problem.hpp"

namespace ebb::test {
namespace {

/// It fails on the read that `reads_left` counts down to.
struct Flaky {
  int64_t size() const { return data.size(); }
  datasets::Sample get(int64_t index) const {
    if (--*reads_left == 0) throw std::runtime_error("the disk is gone");
    return data.get(index);
  }

  datasets::Dataset data;
  int* reads_left;
};

class Resume : public testing::Test {
 protected:
  /// With all that has a state: shuffling, dropout, schedules and the best weights.
  std::pair<Tensor, train::History> run(train::FitOptions options, int failing_read = -1, double lr = 0.05) const {
    Problem problem(0.3);
    problem.optimizer.set_lr(lr);
    const Flaky data{problem.data, &failing_read};
    optim::StepLR schedule(problem.optimizer, 2, {.gamma = 0.9});
    optim::StepLR epoch_schedule(problem.optimizer, 1, {.gamma = 3});
    options.epochs = 4;
    options.validation = datasets::Loader(data, {.batch_size = 8});
    options.schedule = &schedule;
    options.epoch_schedule = &epoch_schedule;
    options.accumulate = 2;
    options.keep_best = true;
    const train::History history = train::fit(problem.model, problem.optimizer,
                                              datasets::Loader(data, {.batch_size = 5, .shuffle = true}), options);
    return {problem.weight(), history};
  }

  void expect_resumes() const {
    const auto [weight, history] = run({.checkpoint = path, .resume = true});
    EXPECT_MATCHES(weight, whole.first);
    EXPECT_EQ(history, whole.second);
    std::filesystem::remove(path);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "run";
  std::pair<Tensor, train::History> whole = run({});
};

TEST_F(Resume, AFailedReadLeavesACheckpointThatGoesOnToTheSameBits) {
  for (int read = 11; read <= 176; read += 5) {
    SCOPED_TRACE(read);
    EXPECT_THROW(run({.checkpoint = path}, read), std::runtime_error);
    EXPECT_TRUE(std::filesystem::exists(path));
    expect_resumes();
  }
}

TEST_F(Resume, ARunThatFailsAgainAndAgainStillEnds) {
  for (const int read : {30, 3, 22, 18, 23, 1})
    EXPECT_THROW(run({.checkpoint = path, .resume = true}, read), std::runtime_error);
  expect_resumes();
}

TEST_F(Resume, SoDoesAFailedLossOrCallbackOrAStop) {
  int calls = 0;
  const auto loss = [&](const Tensor& outputs, const datasets::Batch& batch) {
    if (++calls == 12) throw Error("no loss");
    return nn::cross_entropy(outputs, batch.targets);
  };
  EXPECT_REFUSED(run({.loss = loss, .metrics = {{"accuracy", train::accuracy}}, .checkpoint = path}), "no loss");
  expect_resumes();
  const auto fail = [](const train::Status&) { throw Error("no callback"); };
  for (const train::Callback& callback : {train::Callback{.on_step = fail}, train::Callback{.on_epoch = fail}}) {
    EXPECT_REFUSED(run({.checkpoint = path, .callbacks = {callback}}), "no callback");
    expect_resumes();
  }
  run({.checkpoint = path, .callbacks = {{.on_step = [](train::Status& status) { status.stop = status.step == 7; }}}});
  expect_resumes();
}

TEST_F(Resume, SignalsAreHandledOnlyOnRequestAndOnlyMeanwhile) {
  static int host_calls = 0;
  const auto earlier = std::signal(SIGINT, [](int) { ++host_calls; });
  const train::Callback press{.on_step = [](const train::Status& status) {
    if (status.step == 4) {
      EXPECT_EQ(std::raise(SIGINT), 0);
    }
  }};
  EXPECT_THROW(run({.checkpoint = path, .handle_signals = true, .callbacks = {press}}), train::Interrupted);
  EXPECT_EQ(host_calls, 0);
  expect_resumes();
  run({.callbacks = {press}});
  EXPECT_EQ(host_calls, 1);
  static_cast<void>(std::signal(SIGINT, earlier));
}

TEST_F(Resume, OnlyTheSameRunGoesOnAndNoneIsOverwritten) {
  EXPECT_THROW(run({.checkpoint = path}, 2), std::runtime_error);
  EXPECT_FALSE(std::filesystem::exists(path)) << "a run without a step has nothing to keep";
  EXPECT_THROW(run({.checkpoint = path, .identity = {{"size", "small"}}}, 60), std::runtime_error);
  EXPECT_THROW(run({.checkpoint = path}), train::UnfinishedRun);
  EXPECT_REFUSED(run({.checkpoint = path, .resume = true, .identity = {{"size", "large"}}}), "another size: small");
  EXPECT_REFUSED(run({.checkpoint = path, .resume = true}, -1, 0.01), "another learning rate at the start: 0.05");
  run({.checkpoint = path, .resume = true});
  const std::string finished = read_file(path);
  EXPECT_THROW(run({.checkpoint = path}, 2), std::runtime_error);
  EXPECT_TRUE(read_file(path) == finished);
  EXPECT_EQ(run({.checkpoint = path}, -1, 0.01).second.size(), 4) << "a finished run may be replaced";
  EXPECT_REFUSED(train::ModelFile::load(path), "a checkpoint and not a model");
}

TEST(FrozenWeights, CanStayOutOfACheckpoint) {
  const TemporaryFolder folder;
  const auto weights_after = [&](int64_t epochs, const char* file) {
    Problem problem;
    problem.model.get_submodule("0").set_requires_grad(false);
    train::fit(problem.model, problem.optimizer, problem.loader(5),
               {.epochs = epochs,
                .monitor = "loss",
                .keep_best = true,
                .checkpoint = folder.path() / file,
                .resume = true,
                .save_frozen = false});
    return problem.model.get_parameter("3.weight").detach();
  };
  weights_after(1, "parts");
  EXPECT_MATCHES(weights_after(3, "parts"), weights_after(3, "whole"));
  const auto stored = list_safetensors(folder.path() / "parts");
  EXPECT_TRUE(stored.contains("model.3.weight") && stored.contains("best.3.weight"));
  EXPECT_FALSE(stored.contains("model.0.weight") || stored.contains("best.0.weight"));
}

}  // namespace
}  // namespace ebb::test
