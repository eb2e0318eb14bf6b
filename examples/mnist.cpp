// Trains a classifier on MNIST-style data, and predicts the classes of picture files.

#include <CLI/CLI.hpp>
#include <cmath>
#include <iomanip>
#include <iostream>

#include "images.hpp"
#include "models.hpp"
#include "options.hpp"
#include "progress.hpp"

using namespace ebb;

namespace {

constexpr int kSide = 28;
constexpr std::array kFashionClasses{"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
                                     "Sandal",      "Shirt",   "Sneaker",  "Bag",   "Ankle boot"};

struct Settings {
  std::string data;
  std::string model = "lenet";
  int epochs = 3;
  int64_t batch_size = 32;
  double lr = 1e-3;
  uint64_t seed = 42;
  Device device = Device::cpu;
  int threads = get_num_threads();
  std::string save;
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

Tensor checked(const Tensor& values) {
  if (std::isfinite(sum(values.detach()).item<double>())) return values;
  throw Error("the model's outputs are not finite, so nothing was saved; train with a smaller --lr");
}

template <class Model>
void train(Model& model, const datasets::TensorDataset& data, const Settings& settings) {
  model.train();
  // Batch norm cannot train on a last batch of one image.
  const bool drops_last = std::same_as<Model, examples::ConvNet> && data.size() % settings.batch_size == 1;
  const datasets::Loader loader(data, {settings.batch_size, true, drops_last, settings.device});
  std::unique_ptr<optim::Optimizer> optimizer;
  std::optional<optim::OneCycleLR> schedule;
  if constexpr (std::same_as<Model, examples::ConvNet>) {
    optimizer = std::make_unique<optim::AdamW>(model.parameters(), optim::AdamWOptions{.weight_decay = 0.05});
    schedule.emplace(*optimizer, settings.lr, std::max<int64_t>(settings.epochs * loader.size(), 1));
  } else {
    optimizer = std::make_unique<optim::Adam>(model.parameters(), optim::AdamOptions{.lr = settings.lr});
  }
  const auto step = capture([&](const Tensor& x, const Tensor& y) {
    optimizer->zero_grad();
    Tensor loss = nn::cross_entropy(model(x), y);
    loss.backward();
    optimizer->step();
    return loss;
  });
  for (int epoch = 1; epoch <= settings.epochs; ++epoch) {
    examples::Progress progress("epoch " + std::to_string(epoch) + "/" + std::to_string(settings.epochs),
                                data.size() - (drops_last ? 1 : 0));
    for (const auto& [x, y] : loader) {
      const Tensor loss = step(x, y);
      if (schedule) schedule->step();
      progress.advance(x.size(0), checked(loss).item<double>());
    }
  }
}

template <class Model>
double accuracy(Model& model, const datasets::TensorDataset& data, Device device) {
  const NoGrad no_grad;
  model.eval();
  const auto logits_of = capture(std::ref(model));
  double correct = 0;
  for (const auto& [x, y] : datasets::Loader(data, {.batch_size = 100, .device = device})) {
    const Tensor hits = argmax(checked(logits_of(x)), 1) == y;
    correct += sum(hits).item<double>();
  }
  return correct / static_cast<double>(data.size());
}

template <class Model>
void predict(Model& model, const Tensors& pictures, const Settings& settings) {
  const NoGrad no_grad;
  model.eval();
  for (size_t i = 0; i < pictures.size(); ++i) {
    const Tensor logits = checked(model(pictures[i].unsqueeze(0).to(settings.device)));
    const auto [probability, label] = max(softmax(logits, 1), 1);
    const auto index = static_cast<size_t>(label.item<int64_t>());
    // Weights from a file do not say what they were trained on.
    const bool is_fashion = settings.data.empty() && !settings.only_predicts;
    std::cout << settings.pictures[i] << ": class " << index
              << (is_fashion ? std::string(", ") + kFashionClasses.at(index) : "") << " ("
              << 100 * probability.item<double>() << "%)\n";
  }
}

template <class Model>
void run(const Settings& settings) {
  set_num_threads(settings.threads);
  manual_seed(settings.seed);
  Model model;
  model.to(settings.device);
  if (!settings.load.empty()) load_weights(model, settings);
  // A bad picture should not wait until after the training to show.
  Tensors pictures;
  for (const std::string& path : settings.pictures) {
    pictures.push_back(examples::load_grey_image(path, kSide, settings.invert));
  }

  std::optional<double> score;
  if (!settings.only_predicts) {
    const datasets::TrainAndTest data = read_data(settings);
    std::cout << "device: " << settings.device << '\n';
    train(model, data.train, settings);
    score = accuracy(model, data.test, settings.device);
  }
  if (!settings.save.empty()) {
    save_safetensors(settings.save, model.state_dict());
    std::cout << "saved " << settings.save << '\n';
  }
  std::cout << std::fixed << std::setprecision(2);
  predict(model, pictures, settings);
  if (score) std::cout << "test accuracy: " << 100 * *score << "%\n";
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Trains a classifier on Fashion-MNIST, or on other data in MNIST's format, and predicts pictures.");
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--data", settings.data, "Folder with the four IDX files (default: Debian's Fashion-MNIST)")
      ->type_name("DIR");
  app.add_option("--model", settings.model, "The network")
      ->transform(CLI::IsMember({"mlp", "lenet", "convnet"}, CLI::ignore_case));
  app.add_option("--epochs", settings.epochs, "Passes over the training set; 0 only evaluates")
      ->check(examples::at_least(0));
  app.add_option("--batch-size", settings.batch_size, "Images in a step (convnet: 64)")->check(examples::at_least(1));
  app.add_option("--lr", settings.lr, "The learning rate (convnet: its peak, 0.003)");
  app.add_option("--seed", settings.seed, "For the first weights and the shuffling");
  examples::add_device_option(app);
  app.add_option("--threads", settings.threads, "Of the CPU. The results do not depend on it");
  app.add_option("--save", settings.save, "Write the weights as safetensors")
      ->type_name("FILE")
      ->check(examples::check_can_be_saved);
  app.add_option("--load", settings.load, "Start from these weights")->type_name("FILE");
  app.add_flag("--invert", settings.invert, "The pictures are dark on light; the data sets are light on dark");
  app.add_option("pictures", settings.pictures, "Files to classify. With --load and no --epochs, nothing is trained")
      ->take_all()
      ->default_str("");
  CLI11_PARSE(app, argc, argv);
  settings.device = examples::chosen_device(app);
  settings.only_predicts = !settings.pictures.empty() && !settings.load.empty() && app.count("--epochs") == 0;

  if (settings.model == "convnet") {
    if (app.count("--batch-size") == 0) settings.batch_size = 64;
    if (app.count("--lr") == 0) settings.lr = 3e-3;
    run<examples::ConvNet>(settings);
  } else {
    settings.model == "mlp" ? run<examples::Mlp>(settings) : run<examples::LeNet>(settings);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
