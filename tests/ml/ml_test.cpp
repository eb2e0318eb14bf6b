#include <cmath>
#include <ebb/ml/ml.hpp>

#include "toolbox/answers.hpp"

namespace ebb::test {
namespace {

using namespace ml;

TEST(Pca, EachSolverMatchesScikitLearn) {
  using enum SvdSolver;
  for (const std::string name : {"tall", "wide", "deficient"}) {
    const Answers is{"pca/" + name};
    for (const SvdSolver solver : {automatic, full, covariance_eigh, randomized}) {
      SCOPED_TRACE(name + std::to_string(static_cast<int>(solver)));
      PCA pca(2, {.whiten = name == "wide", .svd_solver = solver});
      EXPECT_MATCHES(pca.fit_transform(is["x"]), is["scores"], kTight);
      EXPECT_MATCHES(pca.components(), is["components"], kTight);
      EXPECT_MATCHES(pca.explained_variance(), is["variance"], kTight);
      EXPECT_MATCHES(pca.explained_variance_ratio(), is["ratio"], kTight);
      EXPECT_MATCHES(pca.singular_values(), is["singular"], kTight);
      EXPECT_MATCHES(pca.inverse_transform(is["scores"]), is["restored"], kTight);
      EXPECT_MATCHES(pca.fit(is["x"].to(DType::f32)).components(), is["components"].to(DType::f32), kTightF32);
    }
  }
  const Answers tall{"pca/tall"};
  EXPECT_MATCHES(PCA(sum(tall["ratio"]).item<double>() - 0.01).fit_transform(tall["x"]), tall["scores"], kTight);
  EXPECT_MATCHES(PCA({}, {.whiten = true}).fit_transform(ones({3, 2})), zeros({3, 2}));
}

TEST(Pca, AFewOfManyComponentsAreThoseOfTheFullSolver) {
  manual_seed(0);
  const Tensor x = draw({400, 40}) * logspace(1, -1, 40);
  EXPECT_MATCHES(PCA(3).fit_transform(x), PCA(3, {.svd_solver = SvdSolver::full}).fit_transform(x), kTight);
  // Equal eigenvalues leave the vectors free, but not their lengths or angles.
  for (const Tensor& tied : {ones({400, 40}), repeat(eye(40), {10, 1})}) {
    const Tensor components = PCA(4).fit(tied).components();
    EXPECT_MATCHES(matmul(components, flipped(components)), eye(4), kTightF32);
  }
}

TEST(Moments, MatchNumPyAndScikitLearn) {
  const Answers is{"moments"};
  EXPECT_MATCHES(covariance(is["x"]), is["covariance"], kTight);
  EXPECT_MATCHES(correlation(is["x"]), is["correlation"], kTight);
  EXPECT_MATCHES(normal_pdf(is["x"][0], 99, 2), is["normal"], kTight);
  EXPECT_MATCHES(uniform_pdf(is["x"][0], 99, 101), is["uniform"], kTight);
  StandardScaler scaler;
  EXPECT_MATCHES(scaler.fit_transform(is["gaps"]), is["scaled"], kTight);
  EXPECT_MATCHES(scaler.inverse_transform(is["scaled"]), is["gaps"], kTight);
  EXPECT_TRUE(all(isnan(correlation(is["gaps"].slice(0, 3))[-1])).item<bool>());
}

TEST(Moments, BlocksAndBandsAddUp) {
  EXPECT_MATCHES(StandardScaler().fit(full({100'000, 2}, 0.1, {DType::f64})).scale(), tensor({1., 1.}));
  manual_seed(0);
  const Tensor tall = draw({140'000, 2});
  EXPECT_MATCHES(diagonal(covariance(tall.to(DType::f32))), var(tall, 0).to(DType::f32), 1e-6);
  const Tensor x = draw({4500, 210}) + 1e4;
  const Tensor centred = x - mean(x, 0);
  EXPECT_MATCHES(covariance(x, {.correction = 0}), matmul(flipped(centred), centred) / 4500, kTight);
  EXPECT_MATCHES(StandardScaler().fit_transform(x), centred / ebb::std(x, 0, {.correction = 0}), kTight);
}

TEST(KMeansModel, MatchesScikitLearn) {
  for (const std::string name : {"blobs", "empty_cluster", "duplicates"}) {
    SCOPED_TRACE(name);
    const Answers is{"kmeans/" + name};
    KMeans model(is["init"].size(0), {.init = is["init"]});
    EXPECT_MATCHES(model.fit_predict(is["x"]), is["labels"]);
    EXPECT_MATCHES(model.cluster_centers(), is["centres"], kTight);
    EXPECT_MATCHES(tensor(model.inertia()), is["inertia"], kTight);
    EXPECT_MATCHES(tensor(model.n_iter()), is["steps"]);
    EXPECT_MATCHES(model.predict(is["x"].to(DType::f32)), is["labels"]);
    EXPECT_MATCHES(model.transform(is["x"].slice(0, 0, 5)), is["distances"], 1e-7);
  }
}

TEST(KMeansModel, SeedingFindsClustersThatAreFarApartAndFarFromTheOrigin) {
  manual_seed(0);
  const Tensor truth = randint(0, 12, {3000});
  const Tensor x = index_select(eye(12) * 100, 0, truth) + randn({3000, 12}) + 1e5;
  const Tensor before = get_rng_state();
  KMeans model(12, {.random_state = 5});
  const Tensor labels = model.fit_predict(x);
  EXPECT_MATCHES(get_rng_state(), before);
  EXPECT_EQ(nonzero(confusion_matrix(truth, labels)).size(0), 12);
  const Threads one(1);
  EXPECT_MATCHES(KMeans(12, {.random_state = 5}).fit(x).cluster_centers(), model.cluster_centers());
  EXPECT_LT(KMeans(30, {.n_init = 8, .random_state = 5}).fit(x).inertia(),
            KMeans(30, {.random_state = 5}).fit(x).inertia());
}

TEST(KMeansModel, TakesFewerDistinctSamplesThanClusters) {
  KMeans model(4);
  EXPECT_EQ(unique(model.fit_predict(repeat(eye(2), {5, 1}))).numel(), 2);
  EXPECT_EQ(model.inertia(), 0);
  EXPECT_LE(model.n_iter(), 2);
}

TEST(DbscanModel, MatchesScikitLearn) {
  for (const std::string name : {"blobs", "grid", "manhattan", "noise"}) {
    const Answers is{"dbscan/" + name};
    DBSCAN model({is["eps"].item<double>(), 4, name == "manhattan" ? Metric::manhattan : Metric::euclidean});
    EXPECT_MATCHES(model.fit_predict(is["x"]), is["labels"]) << name;
    EXPECT_MATCHES(model.core_sample_indices(), is["cores"]) << name;
  }
  EXPECT_MATCHES(DBSCAN().fit_predict(ones({2000, 2})), zeros({2000}, {DType::i64}));
}

TEST(Neighbours, MatchScikitLearnAndSciPy) {
  const Answers is{"near"};
  for (const auto& [name, metric] :
       {std::pair<std::string, Metric>("euclidean", Metric::euclidean), {"manhattan", Metric::manhattan}}) {
    NearestNeighbors model({metric});
    const Neighbors found = model.fit(is["x"]).kneighbors(is["y"], 4);
    EXPECT_MATCHES(found.distances, is[name + "/distances"], kTight);
    EXPECT_MATCHES(found.indices, is[name + "/indices"]);
    const double radius = mean(found.distances[2].slice(0, 2)).item<double>();
    EXPECT_MATCHES(model.radius_neighbors(is["y"], radius)[2].indices, found.indices[2].slice(0, 0, 3));
  }
  EXPECT_MATCHES(NearestNeighbors().fit(ones({99, 2})).kneighbors(ones({1, 2}), 60).distances, zeros({1, 60}));

  using enum Metric;
  const Answers lengths{"pairwise"};
  const Tensor x = is["x"].slice(0, 0, 5);
  for (const auto& [name, metric] : {std::pair("euclidean", euclidean),
                                     {"sqeuclidean", sqeuclidean},
                                     {"cityblock", manhattan},
                                     {"chebyshev", chebyshev},
                                     {"cosine", cosine}})
    EXPECT_MATCHES(pairwise_distances(x, is["y"], {metric}), lengths[name], kTight) << name;
  EXPECT_MATCHES(pairwise_distances(x, is["y"], {minkowski, 3}), lengths["minkowski"], kTight);
  EXPECT_MATCHES(pairwise_distances(round(x), round(is["y"]), {hamming}), lengths["hamming"], kTight);
  EXPECT_EQ(pairwise_distances(x, x.slice(0, 0, 0)).shape(), (Shape{5, 0}));
}

TEST(Neighbours, TheTreeAgreesWithAllPairs) {
  manual_seed(0);
  const Tensor x = draw({900, 6}) + 1e6;
  const Tensor all = pairwise_distances(x);
  EXPECT_MATCHES(all, pairwise_distances(x, {}, {Metric::minkowski}), kTight);
  EXPECT_MATCHES(NearestNeighbors().fit(x).kneighbors(x, 7).indices, topk(all, 7, 1, {.largest = false}).indices);
  const Tensor wide = repeat(x, {1, 4});
  const Neighbors found = NearestNeighbors().fit(wide).kneighbors(wide, 7);
  EXPECT_MATCHES(found.indices, topk(all, 7, 1, {.largest = false}).indices);
  EXPECT_MATCHES(found.distances, 2 * gather(all, 1, found.indices), kTight);
}

/// Columns of zeros change no distance. Whole coordinates put many pairs exactly on the radius.
TEST(Neighbours, ProductsAgreeWithTheTree) {
  manual_seed(0);
  for (const double outlier : {0.0, 1e7}) {  // which f32 could not tell from its neighbours
    const Tensor x = randint(0, 24, {1200, 3}).to(DType::f64);
    x.slice(0, 0, 100) += outlier;
    const Tensor wide = cat({x, zeros({1200, 17})}, 1);
    DBSCAN by_tree({2, 5});
    DBSCAN by_products({2, 5});
    EXPECT_MATCHES(by_products.fit_predict(wide), by_tree.fit_predict(x));
    EXPECT_MATCHES(by_products.core_sample_indices(), by_tree.core_sample_indices());
    EXPECT_GT(max(by_tree.labels()).item<int>(), 5);
    const auto expected = NearestNeighbors().fit(x).radius_neighbors(x.slice(0, 0, 300), 3);
    const auto found = NearestNeighbors().fit(wide).radius_neighbors(wide.slice(0, 0, 300), 3);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_MATCHES(found.at(i).indices, expected[i].indices);
      EXPECT_MATCHES(found.at(i).distances, expected[i].distances);
    }
  }
}

TEST(Density, MatchesScikitLearnAndIntegratesToOne) {
  using enum DensityKernel;
  const Answers points{"near"};
  const Answers is{"density"};
  const Tensor steps = linspace(-12, 12, 161, {DType::f64});
  const Tensor plane = stack(meshgrid({steps, steps}), 2).flatten(0, 1);
  for (const auto& [name, kernel] : {std::pair("gaussian", gaussian),
                                     {"tophat", tophat},
                                     {"epanechnikov", epanechnikov},
                                     {"exponential", exponential},
                                     {"linear", linear},
                                     {"cosine", cosine}}) {
    KernelDensity model({1.5, kernel});
    EXPECT_MATCHES(model.fit(points["x"]).score_samples(points["y"]), is[name], kTight) << name;
    EXPECT_NEAR(sum(exp(model.fit(eye(2)).score_samples(plane))).item<double>() * 0.15 * 0.15, 1, 0.02) << name;
  }
  EXPECT_MATCHES(KernelDensity({BandwidthRule::scott}).fit(points["x"]).score_samples(points["y"]), is["scott"],
                 kTight);
  EXPECT_MATCHES(KernelDensity({BandwidthRule::silverman}).fit(points["x"]).score_samples(points["y"]), is["silverman"],
                 kTight);
  EXPECT_NEAR(KernelDensity().fit(zeros({1, 1})).score(tensor({100.}).unsqueeze(0)), -5000.918938533, 1e-8);
}

TEST(Metrics, MatchScikitLearn) {
  const Answers is{"scores"};
  const Tensor& truth = is["truth"];
  const Tensor& guess = is["guess"];
  const auto three = [](const Tensor& a, const Tensor& b, Average how) {
    return tensor({precision_score(a, b, {.average = how}), recall_score(a, b, {.average = how}),
                   f1_score(a, b, {.average = how})});
  };
  EXPECT_MATCHES(tensor(accuracy_score(truth, guess)), is["accuracy"], kTight);
  EXPECT_MATCHES(confusion_matrix(truth, guess), is["confusion"]);
  EXPECT_MATCHES(confusion_matrix(truth, guess, {.labels = tensor({7, 2, 3})}), is["listed"]);
  const ClassScores scores = precision_recall_fscore_support(truth, guess);
  EXPECT_MATCHES(stack({scores.precision, scores.recall, scores.f1, scores.support}), is["classes"], kTight);
  EXPECT_MATCHES(stack({three(truth, guess, Average::micro), three(truth, guess, Average::macro),
                        three(truth, guess, Average::weighted)}),
                 is["averaged"], kTight);
  EXPECT_MATCHES(three(truth > 2, guess > 2, Average::binary), is["binary"], kTight);
  EXPECT_MATCHES(tensor({mean_absolute_error(is["a"], is["b"]), mean_squared_error(is["a"], is["b"])}), is["errors"],
                 kTight);
  EXPECT_EQ(mean_relative_error(tensor({0, 4}), tensor({0, 3})), 0.125);
  EXPECT_REFUSED(f1_score(truth, guess), "there are 5 classes");
  EXPECT_REFUSED(accuracy_score(truth, ones({40, 3})), "take argmax() first");
  EXPECT_REFUSED(mean_squared_error(ones({3}), ones({3, 1})), "the shapes differ");
}

TEST(Models, RefuseBadSamplesAndStayAsTheyWere) {
  KMeans model(2);
  EXPECT_REFUSED(model.predict(eye(2)), "KMeans: the model is not fitted");
  const Tensor centres = model.fit(eye(2)).cluster_centers();
  EXPECT_REFUSED(model.fit(tensor({{1.F, 2.F}, {NAN, 1.F}})), "sample 1 has NaN or an infinity");
  EXPECT_REFUSED(model.fit(ones({1, 2})), "needs 2 or more samples");
  EXPECT_REFUSED(model.fit(ones({5})), "expected [samples, features], got shape [5]");
  EXPECT_REFUSED(model.fit(eye(2) * 1e30), "scale the samples down");
  EXPECT_REFUSED(model.predict(eye(3)), "expected 2 features");
  EXPECT_REFUSED(model.predict(variable(eye(2))), "has no gradient");
  EXPECT_MATCHES(model.cluster_centers(), centres);
  EXPECT_REFUSED(PCA().fit(log(eye(2))), "sample 0 has NaN or an infinity");
  EXPECT_REFUSED(PCA(3).fit(eye(2)), "has only 2 components");
  EXPECT_REFUSED(DBSCAN({.metric = Metric::cosine}), "euclidean or manhattan");
  EXPECT_REFUSED(KernelDensity({0.0}), "must be positive");
}

}  // namespace
}  // namespace ebb::test
