// Finds the principal components of Fashion-MNIST, clusters the images with k-means, and draws both.

#include <ebb/ebb.hpp>
#include <ebb/ml/ml.hpp>
#include <iostream>

#include "training.hpp"

using namespace examples;

namespace {

struct Settings {
  std::string data;
  std::string picture = "clusters.png";
  int64_t components = 50;
  int64_t clusters = 20;
  uint64_t seed = 42;
};

/// [count, height, width] in rows of ten, with white between them.
Tensor tiled(const Tensor& images) {
  constexpr int64_t kColumns = 10;
  const int64_t spare = (kColumns - images.size(0) % kColumns) % kColumns;
  const Tensor framed = nn::pad(images, {1, 1, 1, 1, 0, spare}, {.value = 1});
  return framed.unflatten(0, {-1, kColumns}).transpose(1, 2).flatten(2).flatten(0, 1);
}

/// Each sample's guess is the most frequent class of its cluster.
Tensor majority_classes(const Tensor& clusters, const Tensor& classes) {
  const Tensor all = arange(std::max(max(clusters).item<int64_t>(), max(classes).item<int64_t>()) + 1);
  return index_select(argmax(ml::confusion_matrix(clusters, classes, {.labels = all}), 1), 0, clusters);
}

void run(const Settings& settings) {
  const datasets::TensorDataset data =
      (settings.data.empty() ? datasets::fashion_mnist() : datasets::mnist(settings.data)).train;
  const auto as_images = [&](const Tensor& rows) {
    return rows.unflatten(1, {data.inputs.size(-2), data.inputs.size(-1)});
  };

  ml::PCA pca(settings.components, {.random_state = settings.seed});
  const Tensor scores = pca.fit_transform(data.transform(data.inputs).flatten(1));
  std::cout << settings.components << " components explain "
            << percent(sum(pca.explained_variance_ratio()).item<double>()) << " of the variance\n";

  ml::KMeans kmeans(settings.clusters, {.random_state = settings.seed});
  const Tensor guesses = majority_classes(kmeans.fit_predict(scores), data.targets);
  std::cout << settings.clusters << " clusters after " << kmeans.n_iter() << " steps; "
            << percent(ml::accuracy_score(data.targets, guesses)) << " of the images have their cluster's main class\n";

  const Tensor shades = pca.components() / (2 * amax(abs(pca.components()), 1, {.keepdim = true})) + 0.5;
  const Tensor centres = pca.inverse_transform(kmeans.cluster_centers());
  const Tensor above = tiled(as_images(shades));
  datasets::save_image(settings.picture, cat({above, ones({8, above.size(1)}), tiled(as_images(centres))}));
  std::cout << "wrote " << settings.picture << ": the components above, the centres below\n";
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Runs PCA and k-means on Fashion-MNIST, and draws the components and the centres.");
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--data", settings.data, "Folder with the four IDX files (default: Debian's Fashion-MNIST)")
      ->type_name("DIR");
  app.add_option("--picture", settings.picture, "The PNG to write")->type_name("FILE")->check(check_can_be_saved);
  app.add_option("--components", settings.components, "To keep, and to cluster by")->check(at_least(1));
  app.add_option("--clusters", settings.clusters, "To find")->check(at_least(1));
  app.add_option("--seed", settings.seed, "For the first centres");
  CLI11_PARSE(app, argc, argv);
  run(settings);
  return 0;
} catch (const std::exception& error) {
  return exit_status_for(error);
}
