#include <ebb/ml/ml.hpp>

#include "toolbox/answers.hpp"

namespace ebb::test {
namespace {

using namespace ml;

class SavedModels : public testing::Test {
 protected:
  /// `blank` has other options, and must act as `fitted` does: from a new file, and from one of version 1 that stays
  /// for good.
  template <class Model, class Use>
  void expect_restored(const std::string& name, Model fitted, const Model& blank, const Use& use) const {
    fitted.fit(x).save(path);
    for (const auto& file : {path, fixture_path(name + "_v1")}) {
      Model loaded = blank;
      loaded.load(file);
      EXPECT_MATCHES(use(loaded), use(fitted), file == path ? 0 : kTight) << file;
    }
  }

  Tensor x = tensor({{0., 0.1}, {0.3, 0.}, {0.2, 0.4}, {5., 6.}, {5.5, 6.1}, {9., 1.}});
  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "model";
};

TEST_F(SavedModels, ActAsBefore) {
  const Tensor y = x + 0.05;
  expect_restored("scaler", StandardScaler({.with_mean = false}), StandardScaler(),
                  [&](const auto& m) { return m.transform(y); });
  expect_restored("pca", PCA(1, {.whiten = true}), PCA(), [&](const auto& m) { return m.transform(y); });
  expect_restored("kmeans", KMeans(2, {.init = x.slice(0, 2, 4)}), KMeans(),
                  [&](const auto& m) { return m.transform(y); });
  expect_restored("dbscan", DBSCAN({.eps = 1, .min_samples = 2}), DBSCAN(), [](const auto& m) { return m.labels(); });
  expect_restored("neighbors", NearestNeighbors({Metric::manhattan}), NearestNeighbors(),
                  [&](const auto& m) { return m.kneighbors(y).distances; });
  expect_restored("density", KernelDensity({2.0, DensityKernel::linear}), KernelDensity(),
                  [&](const auto& m) { return m.score_samples(y); });
}

TEST_F(SavedModels, AWrongFileIsNamedAndChangesNothing) {
  KernelDensity model;
  const double score = model.fit(x).score(x);
  PCA().fit(x).save(path);
  EXPECT_REFUSED(model.load(path), "the file holds a PCA");
  save_safetensors(path, model.state_dict());
  EXPECT_REFUSED(model.load(path), "not a model of ebb::ml");
  save_safetensors(path, {}, {{{"ebb.model", "KernelDensity"}, {"ebb.model_version", "2"}}});
  EXPECT_REFUSED(model.load(path), "version is 2");
  const StateDict damaged{{"samples", ones({0, 2})}, {"kernel", tensor<int64_t>(6)}, {"bandwidth", tensor(0.0)}};
  for (const char* problem : {"samples has shape [0, 2]", "kernel has a value out of", "bandwidth has a value out of"})
    EXPECT_REFUSED(model.load_state_dict(damaged), problem);
  EXPECT_EQ(model.score(x), score);
}

TEST_F(SavedModels, GoIntoCheckpoints) {
  StandardScaler scaler;
  save_checkpoint(path, {{"scaler", scaler.fit(x)}});
  StandardScaler loaded;
  load_checkpoint(path, {{"scaler", loaded}});
  EXPECT_MATCHES(loaded.transform(x), scaler.transform(x));
}

}  // namespace
}  // namespace ebb::test
