#include <ebb/ebb.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

/// All that a checkpoint has to carry: batch norm, dropout, moments, a schedule, and a loader that draws.
struct Training {
  explicit Training(uint64_t seed, int64_t hidden = 5) : width((manual_seed(seed), hidden)) {}

  /// Calls `after_step` after each batch, until it gives false.
  void run(const std::function<bool()>& after_step = [] { return true; }) {
    while (loader.epoch() < 3) {
      for (const auto& [x, y] : loader) {
        step(x, y);
        schedule.step();
        if (!after_step()) return;
      }
      plateau.step(1);
    }
  }

  int64_t width;
  nn::Sequential model{nn::Linear(3, width), nn::BatchNorm1d(width), nn::Dropout(0.25), nn::Linear(width, 2)};
  optim::AdamW optimizer{model.parameters()};
  optim::OneCycleLR schedule{optimizer, 0.1, 9};
  optim::ReduceLROnPlateau plateau{optimizer, {.patience = 1}};
  datasets::Loader loader{
      datasets::Dataset(datasets::TensorDataset{arange(30.0).reshape({10, 3}), remainder(arange(10), 2)})
          .map([](const Tensor& x) { return x + rand({3}); }),
      {.batch_size = 4, .shuffle = true, .num_workers = 2}};
  std::vector<CheckpointPart> parts{
      {"model", model}, {"optimizer", optimizer}, {"schedule", schedule}, {"plateau", plateau}, {"loader", loader}};
  std::function<void(const Tensor&, const Tensor&)> step = capture([this](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    nn::cross_entropy(model(x), y).backward();
    optimizer.step();
  });
};

class Checkpoint : public testing::Test {
 protected:
  std::string bytes_of(const Training& training) const {
    save_checkpoint(folder.path() / "probe", training.parts);
    return read_file(folder.path() / "probe");
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "run";
};

TEST_F(Checkpoint, ARunResumesFromAnyStepToTheSameBits) {
  Training whole(1);
  std::vector<std::string> saved;
  whole.run([&] { return !saved.emplace_back(bytes_of(whole)).empty(); });
  const std::string expected = bytes_of(whole);
  ASSERT_EQ(saved.size(), 9);
  for (const std::string& bytes : saved) {
    Training fresh(2);
    for (Training* resumed : {&fresh, &whole}) {  // the second has recorded its step already
      load_checkpoint(folder.write("run", bytes), resumed->parts);
      resumed->run();
      EXPECT_TRUE(bytes_of(*resumed) == expected);
    }
  }
}

TEST_F(Checkpoint, EveryOptimizerGoesOnAsItWould) {
  using Make = std::function<std::shared_ptr<optim::Optimizer>(const Tensors&)>;
  const auto maker = []<class O>(std::type_identity<O>, auto options) -> Make {
    return [options](const Tensors& parameters) { return std::make_shared<O>(parameters, options); };
  };
  for (const Make& make :
       {maker(std::type_identity<optim::SGD>(), optim::SGDOptions{.momentum = 0.9, .dampening = 0.1}),
        maker(std::type_identity<optim::Adam>(), optim::AdamOptions{.amsgrad = true}),
        maker(std::type_identity<optim::RMSprop>(), optim::RMSpropOptions{.centered = true}),
        maker(std::type_identity<optim::Adagrad>(), optim::AdagradOptions{.lr_decay = 0.1}),
        maker(std::type_identity<optim::LBFGS>(), optim::LBFGSOptions{.max_iter = 2})}) {
    const auto run = [&](bool resumes) {
      const Tensor w = variable(linspace(1, 2, 4));
      const auto optimizer = make({w, variable(ones({1}))});
      const auto closure = [&] {
        optimizer->zero_grad();
        Tensor loss = sum(w * w * w * w);
        loss.backward();
        return loss;
      };
      if (resumes) load_checkpoint(path, {{"w", w}, {"optimizer", *optimizer}});
      for (int i = resumes ? 2 : 0; i < 4; ++i) {
        if (i == 2) save_checkpoint(path, {{"w", w}, {"optimizer", *optimizer}});
        if (auto* lbfgs = dynamic_cast<optim::LBFGS*>(optimizer.get())) {
          lbfgs->step(closure);
        } else {
          closure();
          optimizer->step();
        }
      }
      return w.detach();
    };
    const Tensor expected = run(false);
    EXPECT_MATCHES(run(true), expected);
  }
}

TEST_F(Checkpoint, AFailedLoadListsEverythingAndChangesNothing) {
  Training wide(1, 6);
  wide.run([] { return false; });
  save_checkpoint(path,
                  {{"model", wide.model}, {"optimizer", wide.optimizer}, {"loader", wide.loader}, {"extra", ones({})}});
  const Training narrow(2);
  const std::string before = bytes_of(narrow);
  for (const char* problem :
       {"model.0.weight has shape [6, 3] but should have [5, 3]", "optimizer.state.1.exp_avg_sq has shape [6]",
        "schedule.last_epoch is missing", "extra.value is unexpected"}) {
    EXPECT_REFUSED(load_checkpoint(path, narrow.parts), problem);
  }
  EXPECT_TRUE(bytes_of(narrow) == before);
  optim::SGD other(wide.model.parameters());
  EXPECT_REFUSED(load_checkpoint(path, {{"optimizer", other}}, {.partial = true}), "exp_avg is unexpected");
  datasets::Loader longer({zeros({11}), zeros({11})}, {.batch_size = 4, .shuffle = true});
  EXPECT_REFUSED(load_checkpoint(path, {{"loader", longer}}, {.partial = true}), "loader.samples is 10");
}

TEST_F(Checkpoint, AFullDiskLeavesThePreviousOne) {
  Training training(1);
  save_checkpoint(path, training.parts, {.metadata = {{"note", "first"}}});
  training.run();
  {
    const FullDisk full(std::filesystem::file_size(path));
    EXPECT_REFUSED(save_checkpoint(path, training.parts), "too large");
  }
  EXPECT_EQ(load_checkpoint(path, training.parts).at("note"), "first");
  EXPECT_EQ(count_entries(folder.path()), 1);
}

TEST_F(Checkpoint, OtherFilesAreNamedForWhatTheyAre) {
  save_safetensors(path, {});
  EXPECT_REFUSED(load_checkpoint(path, {}), "not a checkpoint");
  save_safetensors(path, {}, {{{"ebb.checkpoint_version", "3"}}});
  EXPECT_REFUSED(load_checkpoint(path, {}), "version is 3");
  EXPECT_REFUSED(save_checkpoint(path, {{"a.b", ones({})}}), "without dots");
}

TEST_F(Checkpoint, ParametersInAnotherOrderAreRefused) {
  nn::Sequential model(nn::Linear(2, 2, {.bias = false}), nn::Linear(2, 2, {.bias = false}));
  const Tensors parameters = model.parameters();
  optim::Adam first(parameters);
  save_checkpoint(path, {{"model", model}, {"optimizer", first}});
  EXPECT_TRUE(load_checkpoint(path, {{"model", model}, {"optimizer", first}}).empty());
  optim::Adam reversed({parameters[1], parameters[0]});
  EXPECT_REFUSED(load_checkpoint(path, {{"model", model}, {"optimizer", reversed}}),
                 "optimizer's parameter 0 was model.0.weight");
  optim::AdamW other(parameters);
  EXPECT_REFUSED(load_checkpoint(path, {{"model", model}, {"optimizer", other}}), "optimizer.kind is Adam");
}

TEST_F(Checkpoint, TiedWeightsMustBeEqualInTheFile) {
  nn::Sequential untied(nn::Linear(2, 2), nn::Linear(2, 2));
  nn::Sequential tied(nn::Linear(2, 2), nn::Linear(2, 2));
  tied.tie_parameter("1.weight", tied.get_parameter("0.weight"));
  const Tensor before = tied.get_parameter("0.weight").clone();
  for (const bool strict : {true, false})
    EXPECT_REFUSED(tied.load_state_dict(untied.state_dict(), {strict}), "1.weight differs from 0.weight");
  save_checkpoint(path, {{"a", untied.at(0)}, {"b", untied.at(1)}});
  EXPECT_REFUSED(load_checkpoint(path, {{"a", tied.at(0)}, {"b", tied.at(1)}}), "b.weight differs from a.weight");
  EXPECT_MATCHES(tied.get_parameter("0.weight"), before);

  untied.load_state_dict(tied.state_dict());
  tied.load_state_dict(untied.state_dict());
  EXPECT_MATCHES(untied.get_parameter("1.weight"), before);
}

TEST_F(Checkpoint, ATensorPartFollowsItsVariable) {
  Tensor best = tensor(9.F);
  const std::vector<CheckpointPart> parts{{"best", best}, {"other", zeros({2})}};
  best = minimum(best, 1);
  save_checkpoint(path, parts);
  best = tensor(5.F);
  EXPECT_REFUSED(load_checkpoint(path, {{"best", best}, {"other", zeros({1}).expand({2})}}), "expanded");
  EXPECT_REFUSED(load_checkpoint(path, {{"best", best}}), "pass {.partial = true}");
  EXPECT_MATCHES(best, tensor(5.F));
  load_checkpoint(path, parts);
  EXPECT_MATCHES(best, tensor(1.F));
}

TEST_F(Checkpoint, APassThatIsLeftEarlyCountsAndResumesUntilItIsEnded) {
  const datasets::TensorDataset data{arange(5), arange(5)};
  const datasets::Loader loader(data);
  int passes = 0;
  for (; loader.epoch() < 3; ++passes) EXPECT_MATCHES((*loader.begin()).inputs, arange(1));
  EXPECT_EQ(passes, 3);
  datasets::Loader resumed(data);
  resumed.load_state_dict(loader.state_dict());
  EXPECT_MATCHES((*resumed.begin()).inputs, arange(1, 2));
  loader.end_pass();
  resumed.load_state_dict(loader.state_dict());
  EXPECT_EQ(resumed.epoch(), 3);
  EXPECT_MATCHES((*resumed.begin()).inputs, arange(1));
}

// Both files stay as they are for good: the run after its fourth step, and the weights that it ended with.
TEST_F(Checkpoint, Version1StillResumes) {
  Training training(2);
  load_checkpoint(fixture_path("checkpoint_v1"), training.parts);
  EXPECT_EQ(training.loader.epoch(), 1);
  EXPECT_EQ(training.loader.position(), 1);
  training.run();
  // The first bias has a gradient of mere rounding errors, which Adam magnifies, and the running mean follows it.
  for (const char* name : {"0.weight", "1.weight", "1.running_var", "3.weight", "3.bias"})
    EXPECT_MATCHES(training.model.state_dict().at(name), fixture("checkpoint_v1_end").at(name), 1e-4) << name;
}

/// Eight steps of Adam on a bf16 weight, each too small to change it.
struct HalfTraining {
  void run(int64_t last) {
    for (; schedule.last_epoch() < last; schedule.step()) {
      weight.set_grad(ones_like(weight));
      optimizer.step();
    }
  }

  Tensor weight = variable(ones({2}, {DType::bf16}));
  optim::Adam optimizer{{weight}, {.lr = 0x1p-10}};
  optim::StepLR schedule{optimizer, 100};
  std::vector<CheckpointPart> parts{{"weight", weight}, {"optimizer", optimizer}, {"schedule", schedule}};
};

// These files stay too. Each is that run after its first step, and version 1 has bf16 moments and no master.
TEST_F(Checkpoint, HalfWeightsResumeFromEveryVersion) {
  for (const auto& [name, steps_kept] : {std::pair("checkpoint_v1_half", 7), {"checkpoint_v2_half", 8}}) {
    HalfTraining training;
    load_checkpoint(fixture_path(name), training.parts);
    training.run(8);
    EXPECT_MATCHES(training.optimizer.state_dict().at("state.0.master"), full({2}, 1 - steps_kept * 0x1p-10), 2e-5)
        << name;
  }
}

TEST(CheckpointParts, AComplexTensorForARealOneChangesNothing) {
  const TemporaryFolder folder;
  save_checkpoint(folder.path() / "run", {{"a", ones({2})}, {"z", ones({2}, {DType::c64})}});
  const Tensor a = zeros({2});
  EXPECT_REFUSED(load_checkpoint(folder.path() / "run", {{"a", a}, {"z", zeros({2})}}), "is complex");
  EXPECT_MATCHES(a, zeros({2}));
}

}  // namespace
}  // namespace ebb::test
