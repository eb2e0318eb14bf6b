// Trains a classifier on MNIST-style data, and predicts the classes of picture files.

#include <iostream>

#include "models.hpp"
#include "onnx_files.hpp"
#include "team.hpp"
#include "training.hpp"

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
  const StateDict weights = load_safetensors(settings.load);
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

/// MNIST and its relatives all have the same size, so a checkpoint needs more to tell them apart.
std::string fingerprint(const datasets::TensorDataset& data) {
  return std::to_string(sum(data.targets * arange(data.size())).item<int64_t>());
}

template <class Model>
void print_predictions(Model& model, const Tensors& pictures, const std::vector<std::string>& classes,
                       const Settings& settings) {
  const NoGrad no_grad;
  model.eval();
  for (size_t i = 0; i < pictures.size(); ++i) {
    const Tensor logits = finite(model(pictures[i].to(settings.training.device)));
    const auto [probability, label] = max(softmax(logits, 1), 1);
    const auto index = static_cast<size_t>(label.item<int64_t>());
    std::cout << settings.pictures[i] << ": class " << index << (classes.empty() ? "" : ", " + classes.at(index))
              << " (" << percent(probability.item<double>()) << ")\n";
  }
}

template <class Model>
void save(Model& model, [[maybe_unused]] const Tensor& examples, const TrainingSettings& training) {
  if (!is_onnx(training.save)) return save_model({model.state_dict()}, training);
#ifdef EBB_WITHOUT_ONNX
  throw Error("this build cannot write ONNX; give --save another name");
#else
  model.eval();
  save_onnx(training.save, model, {examples.to(training.device)}, classifier_options());
  std::cout << "saved " << training.save << '\n';
#endif
}

template <class Model>
void run(const Settings& settings, const train::Team& world) {
  const TrainingSettings& training = settings.training;
  Model model;
  model.to(training.device);
  if (!settings.load.empty()) load_weights(model, settings);
  // A bad picture should not wait until after the training to show.
  Tensors pictures;
  for (const std::string& path : settings.pictures) pictures.push_back(read_picture(path, settings.invert));
  if (settings.only_predicts) {
    print_predictions(model, pictures, {}, settings);  // weights from a file do not say what they were trained on
    return;
  }

  const datasets::TrainAndTest data = read_data(settings);
  Recipe recipe = settings.model == "convnet" ? Recipe{.weight_decay = 0.05, .drops_lone_sample = true} : Recipe{};
  recipe.meaning = {fingerprint(data.train)};
  recipe.world = world;
  const bool validates = !(training.report + training.log + training.tensorboard).empty();
  const train::History history =
      fit(model, recipe, data.train, validates ? std::optional(data.test) : std::nullopt, training);
  if (world.shard().rank > 0) return;
  const train::Predictions result = predict(model, data.test, training);
  save(model, data.test.inputs.slice(0, 0, 2).to(DType::f32) / 255, training);
  save_report({settings.model + " on " + (settings.data.empty() ? "Fashion-MNIST" : settings.data), history, result,
               data.classes, [&](int64_t i) { return data.test.inputs[i]; }},
              training);
  print_predictions(model, pictures, settings.data.empty() ? data.classes : std::vector<std::string>(), settings);
  std::cout << "test accuracy: " << accuracy_of(result) << '\n';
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
  apply_training_options(app, "mnist", settings.training, {"--load", settings.load});
  const train::Team world = join_team(settings.training.device);
  if (world.shard().rank > 0) std::cout.setstate(std::ios::badbit);
  settings.only_predicts = !settings.pictures.empty() && !settings.load.empty() && app.count("--epochs") == 0;
  if (settings.only_predicts && app.count("--save") + app.count("--report") > 0)
    throw Error("--save and --report need --epochs here; with --load and pictures alone, nothing is trained");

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
