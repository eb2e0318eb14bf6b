// Trains a classifier on MNIST-style data, and predicts the classes of picture files.

#include <ebb/nn/distributed.hpp>
#include <iostream>

#include "models.hpp"
#include "report.hpp"
#include "training_options.hpp"

using namespace examples;

namespace {

constexpr int kSide = 28;

struct Settings {
  TrainingSettings training{.epochs = 3, .batch_size = 32, .lr = 1e-3};
  std::string data;
  std::string model = "lenet";
  std::string load;
  std::vector<std::string> pictures;
  bool invert = false;
  bool only_predicts = false;
};

datasets::TrainAndTest read_data(const Settings& settings) {
  datasets::TrainAndTest data = settings.data.empty() ? datasets::fashion_mnist() : datasets::mnist(settings.data);
  for (const datasets::TensorDataset& split : {data.train, data.test}) {
    if (split.size() == 0 || split.inputs.shape() != Shape{split.size(), 1, kSide, kSide}) {
      throw Error("the models take 28x28 images, but the data has shape " + to_string(split.inputs.shape()));
    }
    for (const auto label : {min(split.targets).item<int64_t>(), max(split.targets).item<int64_t>()}) {
      if (label < 0 || label > 9) {
        throw Error("the models have classes 0 to 9, but the data has label " + std::to_string(label));
      }
    }
  }
  return data;
}

void load_weights(nn::Module& model, const Settings& settings) {
  const std::map<std::string, Tensor> weights = load_safetensors(settings.load);
  try {
    model.load_state_dict(weights);
  } catch (const Error& error) {
    throw Error(settings.load + " does not fit --model " + settings.model + ": " + error.what());
  }
}

/// What is transparent becomes 0, as the background of MNIST is.
Tensor read_picture(const std::string& path, bool invert) {
  const Tensor both = datasets::load_image(path, {.channels = 2, .dtype = DType::f32});
  return datasets::resize((invert ? 1 - both[0] : both[0]) * both[1], kSide).reshape({1, 1, kSide, kSide});
}

template <class Model>
void run(const Settings& settings, const distributed::World& world) {
  const TrainingSettings& training = settings.training;
  Model model;
  model.to(training.device);
  if (!settings.load.empty()) load_weights(model, settings);
  // A bad picture should not wait until after the training to show.
  Tensors pictures;
  for (const std::string& path : settings.pictures) pictures.push_back(read_picture(path, settings.invert));

  datasets::TrainAndTest data;
  std::optional<Evaluation> result;
  History history;
  if (!settings.only_predicts) {
    data = read_data(settings);
    Recipe recipe = std::same_as<Model, ConvNet> ? Recipe{0.05, true} : Recipe{};
    const distributed::DataParallel parallel(model, world);
    recipe.after_backward = [&](int64_t samples) { parallel.average_gradients(samples); };
    history =
        train(model, recipe, data.train, training.report.empty() ? std::nullopt : std::optional(data.test), training);
  }
  if (world.rank() > 0) return;
  if (!settings.only_predicts) result = evaluate(model, data.test, training);
  if (!training.save.empty()) {
    save_safetensors(training.save, model.state_dict());
    std::cout << "saved " << training.save << '\n';
  }
  if (result && !training.report.empty()) {
    const std::string title = settings.model + " on " + (settings.data.empty() ? "Fashion-MNIST" : settings.data);
    write_report(training.report,
                 {title, data.classes, history, *result, [&](int64_t i) { return data.test.inputs[i]; }});
  }

  const NoGrad no_grad;
  model.eval();
  for (size_t i = 0; i < pictures.size(); ++i) {
    const Tensor logits = finite(model(pictures[i].to(training.device)));
    const auto [probability, label] = max(softmax(logits, 1), 1);
    const auto index = static_cast<size_t>(label.item<int64_t>());
    // Weights from a file do not say what they were trained on.
    const bool is_fashion = settings.data.empty() && !settings.only_predicts;
    std::cout << settings.pictures[i] << ": class " << index << (is_fashion ? ", " + data.classes.at(index) : "")
              << " (" << percent(probability.item<double>()) << ")\n";
  }
  if (result) std::cout << "test accuracy: " << percent(result->accuracy()) << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Trains a classifier on Fashion-MNIST, or on other data in MNIST's format, and predicts pictures.");
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--data", settings.data, "Folder with the four IDX files (default: Debian's Fashion-MNIST)")
      ->type_name("DIR");
  app.add_option("--model", settings.model, "The network. convnet defaults to --batch-size 64 --lr 0.003")
      ->transform(CLI::IsMember({"mlp", "lenet", "convnet"}, CLI::ignore_case));
  add_training_options(app, settings.training);
  app.add_option("--load", settings.load, "Start from these weights")->type_name("FILE");
  app.add_flag("--invert", settings.invert, "The pictures are dark on light; the data sets are light on dark");
  app.add_option("pictures", settings.pictures, "Files to classify. With --load and no --epochs, nothing is trained")
      ->take_all()
      ->default_str("");
  CLI11_PARSE(app, argc, argv);
  apply_training_options(app, "mnist", settings.training);
  const distributed::World world;
  settings.training.shard = world.shard();
  if (world.size() > 1 && settings.training.device == Device::cuda && cuda::is_available())
    cuda::set_device(world.local_rank() % cuda::device_count());
  if (world.rank() > 0) std::cout.setstate(std::ios::badbit);
  settings.only_predicts = !settings.pictures.empty() && !settings.load.empty() && app.count("--epochs") == 0;

  if (settings.model == "convnet") {
    if (app.count("--batch-size") == 0) settings.training.batch_size = 64;
    if (app.count("--lr") == 0) settings.training.lr = 3e-3;
    run<ConvNet>(settings, world);
  } else {
    settings.model == "mlp" ? run<Mlp>(settings, world) : run<LeNet>(settings, world);
  }
  return 0;
} catch (const std::exception& error) {
  return exit_status_for(error);
}
