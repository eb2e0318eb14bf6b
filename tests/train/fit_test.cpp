#include <cmath>

#include "train/problem.hpp"

namespace ebb::test {
namespace {

using datasets::Batch;

TEST(Fit, GivesTheBitsOfALoopWrittenByHandAndPrintsNothing) {
  for (const std::optional<DType> autocast : {std::optional<DType>(), {DType::bf16}}) {
    Problem manual(0.2);
    optim::OneCycleLR manual_schedule(manual.optimizer, 0.1, 10);
    for (int epoch = 0; epoch < 2; ++epoch) {
      for (const auto& [x, y] : manual.loader(5)) {
        manual.optimizer.zero_grad();
        const Autocast scope({.enabled = autocast.has_value()});
        nn::cross_entropy(manual.model(x), y).backward();
        optim::clip_grad_norm_(manual.optimizer.parameters(), 0.1);
        manual.optimizer.step();
        manual_schedule.step();
      }
    }
    for (const bool is_captured : {false, true}) {
      Problem own(0.2);
      optim::OneCycleLR schedule(own.optimizer, 0.1, 10);
      testing::internal::CaptureStdout();
      train::fit(own.model, own.optimizer, own.loader(5),
                 {.epochs = 2,
                  .validation = own.loader(7),
                  .schedule = &schedule,
                  .clip_norm = 0.1,
                  .autocast = autocast,
                  .capture = is_captured});
      EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
      EXPECT_MATCHES(own.weight(), manual.weight());
      EXPECT_FALSE(own.model.is_training());
    }
  }
}

TEST(Fit, AccumulationGivesTheLargeBatchAlsoWithIgnoredTargets) {
  const auto run = [](int64_t batch_size, int64_t accumulate, bool is_captured) {
    Problem problem;
    problem.data.targets.slice(0, 0, 5) = -100;  // one small batch has nothing to count
    const train::History history = train::fit(problem.model, problem.optimizer, problem.loader(batch_size),
                                              {.epochs = 3, .accumulate = accumulate, .capture = is_captured});
    return std::pair(problem.weight(), history.back().at("loss"));
  };
  const auto [expected, expected_loss] = run(12, 1, false);
  for (const bool is_captured : {false, true}) {
    const auto [weight, loss] = run(4, 3, is_captured);
    EXPECT_MATCHES(weight, expected, 1e-5);
    EXPECT_NEAR(loss, expected_loss, 1e-6);
  }
}

TEST(Fit, ValidationIsTheMeanOverAllSamples) {
  Problem problem(0.5);
  const train::Measure first = [](const Tensor& outputs, const Batch&) { return mean(outputs.select(1, 0)); };
  const train::Metrics last = train::fit(problem.model, problem.optimizer, problem.loader(5),
                                         {.validation = problem.loader(9), .metrics = {{"first", first}}})
                                  .back();
  const Tensor outputs = problem.model(problem.data.inputs);
  EXPECT_NEAR(last.at("val_loss"), nn::cross_entropy(outputs, problem.data.targets).item<double>(), 1e-6);
  EXPECT_NEAR(last.at("val_accuracy"), sum(argmax(outputs, 1) == problem.data.targets).item<double>() / 22, 1e-12);
  EXPECT_NEAR(last.at("val_first"), mean(outputs.select(1, 0)).item<double>(), 1e-6);
  problem.model.train();
  EXPECT_EQ(train::evaluate(problem.model, problem.loader(9)).at("loss"), last.at("val_loss"));
  EXPECT_MATCHES(train::predict(problem.model, problem.loader(9)).outputs, outputs.detach(), 1e-6);
  EXPECT_TRUE(problem.model.is_training());
}

TEST(Fit, StopsEarlyAndGoesBackToTheBestWeights) {
  Problem problem;
  const std::vector<double> scores{1, 3, 2, 3.05, 2, 9};
  Tensors weights;
  const auto score = [&](const train::Status& status, train::Metrics& metrics) {
    metrics["score"] = scores.at(status.history.size());
    weights.push_back(problem.weight());
  };
  optim::ReduceLROnPlateau plateau(problem.optimizer,
                                   {.mode = optim::ReduceLROnPlateauOptions::Mode::max, .patience = 0});
  const train::History history = train::fit(problem.model, problem.optimizer, problem.loader(5),
                                            {.epochs = 9,
                                             .plateau = &plateau,
                                             .monitor = "score",
                                             .higher_is_better = true,
                                             .min_delta = 0.1,
                                             .patience = 3,
                                             .keep_best = true,
                                             .callbacks = {{.on_validation = score}}});
  EXPECT_EQ(history.size(), 5);
  EXPECT_DOUBLE_EQ(history.at(3).at("lr"), 0.005);
  EXPECT_MATCHES(problem.weight(), weights[1]);
  EXPECT_FALSE(equal(weights[1], weights[4]));
}

TEST(Fit, AModuleThatIsKeptInEvaluationModeStaysThere) {
  const Problem problem;
  nn::Sequential model(nn::BatchNorm1d(4), nn::Linear(4, 3));
  model.named_modules().at(1).second->eval();
  optim::SGD optimizer(model.parameters(), {.lr = 0.1});
  train::fit(model, optimizer, problem.loader(11), {.epochs = 2, .validation = problem.loader(11)});
  EXPECT_MATCHES(model.state_dict().at("0.running_mean"), zeros({4}));
}

TEST(Fit, ACallbackMayTryTheModelOut) {
  Problem plain(0.5);
  train::fit(plain.model, plain.optimizer, plain.loader(5));
  Problem tried(0.5);
  train::fit(tried.model, tried.optimizer, tried.loader(5),
             {.callbacks = {{.on_step = [&](const train::Status&) { tried.model.eval(); }}}});
  EXPECT_MATCHES(tried.weight(), plain.weight());
}

TEST(Fit, GoesOnWithTheSameObjectsAndMakesItsFolder) {
  const TemporaryFolder folder;
  Problem problem;
  optim::StepLR schedule(problem.optimizer, 1);
  train::FitOptions options{.epoch_schedule = &schedule, .checkpoint = folder.path() / "runs/a", .resume = true};
  for (options.epochs = 1; options.epochs < 4; ++options.epochs)
    EXPECT_EQ(train::fit(problem.model, problem.optimizer, problem.loader(5), options).size(), options.epochs);
}

TEST(Fit, BatchesMayHaveFurtherTensors) {
  nn::Linear model(1, 1, {.bias = false});
  optim::SGD optimizer(model.parameters(), {.lr = 0.3});
  const datasets::Loader loader(
      {.inputs = ones({2, 1}), .targets = tensor({2.F, 50.F}), .extras = {tensor({1.F, 0.F}), ones({2, 1})}},
      {.batch_size = 2});
  EXPECT_REFUSED(train::fit(model, optimizer, loader), "nothing uses the batches' extras");
  const auto weighted = [](const Tensor& outputs, const Batch& batch) {
    return mean(batch.extras[0] * pow(outputs.flatten() - batch.targets, 2));
  };
  train::fit({model, [&](const Batch& batch) { return model(batch.inputs + batch.extras[1]); }}, optimizer, loader,
             {.epochs = 30, .loss = weighted, .capture = true});
  EXPECT_NEAR(model.weight.item<double>(), 1, 1e-5);
}

TEST(Fit, MistakesAreNamed) {
  Problem problem;
  const auto fit = [&](const train::FitOptions& options) {
    train::fit(problem.model, problem.optimizer, problem.loader(5), options);
  };
  EXPECT_REFUSED(fit({.keep_best = true}), "need a validation");
  EXPECT_REFUSED(fit({.monitor = "val_mae"}), "higher_is_better");
  EXPECT_REFUSED(fit({.validation = problem.loader(5), .monitor = "test_loss", .patience = 1}),
                 "there are loss, lr, val_accuracy");
  EXPECT_REFUSED(fit({.accumulate = 0}), "accumulate");
  EXPECT_REFUSED(fit({.loss = [](const Tensor& outputs, const Batch&) { return outputs; }}), "the batch's mean");
  EXPECT_REFUSED(fit({.checkpoint = "/dev/null/run"}), "Not a directory");
  const train::Callback unknown{
      .on_validation = [](const train::Status&, train::Metrics& all) { all["val_loss"] = NAN; }};
  EXPECT_REFUSED(fit({.keep_best = true, .callbacks = {unknown}}), "is NaN");
  EXPECT_REFUSED(train::accuracy(ones({2, 1}), {{}, ones({2})}), "an output for each class");
  problem.data.inputs[7] = NAN;
  EXPECT_REFUSED(fit({}), "the loss of step 2 is not finite");
  problem.data.targets = problem.data.targets.to(DType::f32);
  EXPECT_REFUSED(fit({}), "classes must be integers");
}

TEST(Report, ShowsWhatThereIsAndKeepsTextAsText) {
  const TemporaryFolder folder;
  const auto page = [&](const train::Report& report) {
    train::write_report(folder.path() / "page", report);
    return read_file(folder.path() / "page");
  };
  const train::History history{{{"loss", 2}, {"val_<i>", 1}}, {{"loss", 1}}};
  EXPECT_NE(page({.history = history}).find("&#60;i&#62; by epoch"), std::string::npos);
  const train::Predictions predictions{tensor({{1.F, 0.F}, {1.F, 0.F}, {0.F, 1.F}}), tensor({0, 1, 1})};
  const std::string full =
      page({"<i>", history, predictions, {"<i>", "b"}, [](int64_t i) { return "<i>sample " + std::to_string(i); }});
  EXPECT_EQ(full.find("<i>"), std::string::npos);
  for (const char* part : {"66.67% right", "sample 1", "Confusion"})
    EXPECT_NE(full.find(part), std::string::npos) << part;
  EXPECT_REFUSED(page({.predictions = predictions, .classes = {"a"}}), "1 names for 2 classes");
}

}  // namespace
}  // namespace ebb::test
