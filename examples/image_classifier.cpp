// Trains a ResNet-18 on a folder of pictures, or fine-tunes that or any ONNX image model, and predicts with it.

#include "onnx_classifier.hpp"
#include "onnx_files.hpp"
#include "resnet.hpp"
#include "training.hpp"

using namespace examples;
using train::ModelFile;

namespace {

constexpr const char* kProgram = "image_classifier";
constexpr int64_t kImageNetSide = 224;

struct Settings {
  TrainingSettings training{.epochs = 10, .batch_size = 32, .lr = 3e-3, .workers = 2};
  std::string folder, validation_folder, weights, features;
  double validation_share = 0.2;
  int64_t side = 64;
  int64_t width = 16;
  bool never_flips = false;
  bool skips_unreadable = false;
  std::vector<std::string> pictures;
  std::string labels;
  int64_t top = 3;
};

/// As timm prepares pictures for resnet18.a1_in1k: a crop is 95% of the shorter side.
struct Framing {
  int64_t side;

  Tensor scaled(const Tensor& picture) const {
    // A crop from further out along a very long picture would show nothing of its subject.
    const int64_t longest = 4 * std::min(picture.size(1), picture.size(2));
    const Tensor middle =
        datasets::center_crop(picture, {std::min(picture.size(1), longest), std::min(picture.size(2), longest)});
    return datasets::resize_shorter_side(middle, side * 100 / 95, {datasets::Interpolation::bicubic});
  }
  static Tensor normalized(const Tensor& picture) {
    return datasets::normalize(picture, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});
  }

  Tensor centred(const Tensor& picture) const { return datasets::center_crop(scaled(picture), side); }
  Tensor operator()(const Tensor& picture) const { return normalized(centred(picture)); }
  Tensor augmented(const Tensor& picture, bool flips) const {
    return normalized(datasets::random_hflip(datasets::random_crop(scaled(picture), side), flips ? 0.5 : 0));
  }
};

/// The sizes of the ResNet in a file.
struct Sizes {
  Sizes(const ModelFile& file, const std::string& path) {
    const auto head = file.tensors.find("fc.weight");
    if (head == file.tensors.end() || head->second.dim() != 2) throw Error(path + " does not hold a ResNet-18");
    classes = head->second.size(0);
    width = head->second.size(1) / 8;
    if (file.metadata.contains("side")) side = std::stoi(file.text("side"));
  }

  int64_t classes, width;
  int64_t side = kImageNetSide;
};

/// The last layer starts anew, unless the file has the same classes.
ResNet18 first_model(Settings& settings, const std::vector<std::string>& classes, const CLI::App& given) {
  if (settings.weights.empty()) return ResNet18(std::ssize(classes), settings.width);
  ModelFile file = ModelFile::load(settings.weights);
  const Sizes sizes(file, settings.weights);
  if (given.count("--size") == 0) settings.side = sizes.side;
  if (given.count("--lr") == 0) settings.training.lr = 1e-3;
  ResNet18 model(std::ssize(classes), sizes.width);
  if (file.list("class") != classes) {
    file.tensors["fc.weight"] = model.fc.weight;
    file.tensors["fc.bias"] = model.fc.bias;
  }
  model.load_state_dict(file.tensors);
  return model;
}

void check_classes(const std::vector<std::string>& classes, const std::string& folder) {
  const auto has = [&](const char* name) { return std::ranges::count(classes, name) > 0; };
  if (classes.size() < 2) throw Error(folder + " needs a subfolder for each of two or more classes");
  if (has("train") && std::ranges::any_of(std::array{"test", "val", "valid", "validation"}, has))
    throw Error(folder + " is split already; name its train folder, and give --validation another");
  for (const std::string& name : classes) {
    try {
      std::ignore = datasets::to_code_points(name);
    } catch (const Error&) {  // the model's file could not hold it
      throw Error("the name of the subfolder " + name + " is not UTF-8; rename it");
    }
  }
}

datasets::ImageFolder read_folder(const std::string& path, const std::vector<std::string>& classes,
                                  const Settings& settings) {
  datasets::ImageFolder folder(path, {.classes = classes, .skip_unreadable = true});
  std::string list;
  for (const auto& [file, reason] : folder.skipped()) list += "\n  " + file.string() + ": " + reason;
  if (list.empty()) return folder;
  if (!settings.skips_unreadable) throw Error("these cannot be read; remove them, or add --skip-unreadable:" + list);
  std::cout << "left out, since they cannot be read:" << list << '\n';
  return folder;
}

/// The pictures to train on and to validate with.
struct Pictures {
  std::vector<std::string> classes;
  datasets::Dataset training, validation;
};

Pictures read_pictures(const Settings& settings) {
  const datasets::ImageFolder folder = read_folder(settings.folder, {}, settings);
  const std::vector<std::string>& classes = folder.classes();
  check_classes(classes, settings.folder);
  const double share = settings.validation_share;
  const std::vector<datasets::Dataset> parts =
      settings.validation_folder.empty()
          ? datasets::random_split(folder, {1 - share, share}, settings.training.seed)
          : std::vector<datasets::Dataset>{folder, read_folder(settings.validation_folder, classes, settings)};
  if (parts[1].size() == 0) throw Error("no picture is left to validate with; raise --validation-share");
  std::cout << parts[0].size() << " pictures to train on and " << parts[1].size() << " to validate with, in "
            << classes.size() << " classes\n";
  return {classes, parts[0], parts[1]};
}

std::optional<int64_t> fixed_batch_of(const ResNet18& /*model*/) { return {}; }
std::optional<int64_t> fixed_batch_of(const OnnxClassifier& model) { return model.input.batch; }

/// Only an ONNX file holds a graph from another one. Its batch is fixed if the other's was.
template <class Model>
void save(Model& model, const std::string& path, const Pictures& pictures, const Settings& settings) {
  ModelFile file{model.state_dict(), {{"program", kProgram}, {"side", std::to_string(settings.side)}}};
  file.set_list("class", pictures.classes);
  if (!is_onnx(path)) return file.save(path);
  SaveOnnxOptions options = classifier_options();
  options.metadata = file.metadata;
  const std::optional<int64_t> batch = fixed_batch_of(model);
  if (batch) options.dynamic_axes.clear();
  model.eval();
  const Tensor example = Framing{settings.side}(pictures.validation.get(0).inputs).to(settings.training.device);
  save_onnx(path, model, {example.expand({batch.value_or(1), -1, -1, -1})}, options);
}

template <class Model>
void train_model(Model model, const std::string& title, const Pictures& pictures, const Settings& settings) {
  const TrainingSettings& training = settings.training;
  model.to(training.device);
  if (is_onnx(training.save)) {  // a model that cannot be saved should not be trained first
    const std::string trial = training.checkpoint + ".trial.onnx";
    save(model, trial, pictures, settings);
    std::filesystem::remove(trial);
  }
  const Framing framing{settings.side};
  const datasets::Dataset augmented =
      pictures.training.map([&](const Tensor& picture) { return framing.augmented(picture, !settings.never_flips); });
  const datasets::Dataset validation = pictures.validation.map(framing);
  Recipe recipe{.weight_decay = 0.05, .drops_lone_sample = true, .meaning = pictures.classes};
  recipe.meaning.push_back(std::to_string(settings.side) + (settings.never_flips ? "" : " flipped"));
  const train::History history = fit(model, recipe, augmented, validation, training);
  const train::Predictions result = predict(model, validation, training);

  if (!training.save.empty()) {
    save(model, training.save, pictures, settings);
    std::cout << "saved " << training.save << '\n';
  }
  save_report({title + " on " + settings.folder, history, result, pictures.classes,
               [&](int64_t i) { return framing.centred(pictures.validation.get(i).inputs); }},
              training);
  std::cout << "validation accuracy: " << accuracy_of(result) << '\n';
}

int64_t side_for(const OnnxModel& model) {
  const auto noted = model.metadata().find("side");
  const PictureInput input(model);
  return std::max(input.height, input.width)
      .value_or(noted != model.metadata().end() ? std::stoi(noted->second) : kImageNetSide);
}

void train_command(Settings settings, const CLI::App& given) {
  if (!is_onnx(settings.weights) && !settings.features.empty())
    throw Error("--features needs an ONNX file as --weights");
  if (is_onnx(settings.weights) && !settings.training.save.empty() && !is_onnx(settings.training.save))
    throw Error("a model from an ONNX file is saved as one; give --save a name that ends in .onnx");
  const Pictures pictures = read_pictures(settings);
  if (!is_onnx(settings.weights)) {
    ResNet18 model = first_model(settings, pictures.classes, given);
    return train_model(std::move(model), "ResNet-18", pictures, settings);
  }
  {
    const OnnxModel whole = load_onnx(settings.weights);
    if (settings.features.empty()) settings.features = features_in(whole);
    if (given.count("--size") == 0) settings.side = side_for(whole);
  }
  if (given.count("--lr") == 0) settings.training.lr = 1e-4;
  std::cout << "the new head reads " << settings.features << '\n';
  train_model(OnnxClassifier(settings.weights, settings.features, std::ssize(pictures.classes), settings.side),
              settings.weights, pictures, settings);
}

std::vector<std::string> class_names(const ModelFile& file, int64_t count, const std::string& labels) {
  std::vector<std::string> names = file.list("class");
  // A tab is the one separator that ImageNet's names lack.
  if (!labels.empty())
    names = datasets::load_table(labels, {.separator = '\t', .header = false, .skip_lines = 0}).texts(0);
  if (names.empty()) {
    for (int64_t i = 0; i < count; ++i) names.push_back("class " + std::to_string(i));
  }
  if (std::ssize(names) != count)
    throw Error("there are " + std::to_string(names.size()) + " names for " + std::to_string(count) + " classes");
  return names;
}

void print_classes(const std::function<Tensor(const Tensor&)>& model, const ModelFile& file, int64_t side,
                   const Settings& settings, Device device) {
  const NoGrad no_grad;
  const auto logits_of = capture(model);
  std::vector<std::string> names;
  for (const std::string& path : settings.pictures) {
    const Tensor picture = Framing{side}(datasets::load_image(path, {.channels = 3}));
    const Tensor logits = logits_of(picture.unsqueeze(0).to(device)).flatten();
    if (names.empty()) names = class_names(file, logits.numel(), settings.labels);
    // Some files end in a softmax of their own.
    const bool are_shares = min(logits).item<double>() >= 0 && std::abs(sum(logits).item<double>() - 1) < 1e-3;
    const auto [shares, labels] =
        topk(are_shares ? logits : softmax(logits, 0), std::min(settings.top, logits.numel()));
    std::cout << path << ':';
    for (int64_t i = 0; i < labels.numel(); ++i)
      std::cout << (i > 0 ? "; " : " ") << names[static_cast<size_t>(labels[i].item<int64_t>())] << " ("
                << percent(shares[i].item<double>()) << ')';
    std::cout << '\n';
  }
}

void predict_command(const Settings& settings, Device device) {
  if (is_onnx(settings.weights)) {
    OnnxModel model = load_onnx(settings.weights);
    model.to(DType::f32);
    model.to(device);
    const PictureInput input(model);
    return print_classes([&](const Tensor& x) { return input.run(model, x); }, {{}, model.metadata()}, side_for(model),
                         settings, device);
  }
  const ModelFile file = ModelFile::load(settings.weights);
  const Sizes sizes(file, settings.weights);
  ResNet18 model(sizes.classes, sizes.width);
  model.load_state_dict(file.tensors);
  model.to(device);
  model.eval();
  print_classes(std::ref(model), file, sizes.side, settings, device);
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  settings.training.save = "image_classifier.safetensors";
  CLI::App app("Trains a ResNet-18 or fine-tunes an ONNX model on a folder of pictures, and predicts with it.");
  app.option_defaults()->always_capture_default()->take_last();
  app.require_subcommand(1);

  CLI::App& train = *app.add_subcommand("train", "Train anew, or fine-tune");
  train.add_option("folder", settings.folder, "With a subfolder of pictures for each class")->required();
  train.add_option("--validation", settings.validation_folder, "A second such folder")->type_name("DIR");
  train.add_option("--validation-share", settings.validation_share, "Without that, the share to hold out")
      ->check(CLI::Range(0.0, 1.0));
  train
      .add_option(
          "--weights", settings.weights,
          "Start from this model, at its size: timm's resnet18.a1_in1k at --lr 0.001, or an ONNX file at 0.0001")
      ->type_name("FILE");
  train.add_option("--features", settings.features, "The value of an ONNX graph that the new head reads")
      ->type_name("NAME");
  train.add_option("--size", settings.side, "The side that pictures are scaled to")->check(CLI::Range(8, 4096));
  train.add_option("--width", settings.width, "Channels of a new model's first stage; ImageNet's has 64")
      ->check(CLI::Range(1, 256))
      ->excludes("--weights");
  train.add_flag("--no-flip", settings.never_flips, "For classes that a mirror changes, such as letters");
  train.add_flag("--skip-unreadable", settings.skips_unreadable, "Leave out the pictures that cannot be read");
  train.add_option("--workers", settings.training.workers, "Threads that read pictures");
  add_training_options(train, settings.training);

  CLI::App& predict = *app.add_subcommand("predict", "Classify pictures");
  predict.add_option("model", settings.weights, "From train, timm's resnet18.a1_in1k, or an ONNX file")->required();
  predict.add_option("pictures", settings.pictures, "Files to classify")->required()->take_all()->default_str("");
  predict.add_option("--labels", settings.labels, "The classes' names, one to a line")->type_name("FILE");
  predict.add_option("--top", settings.top, "How many classes to list")->check(at_least(1));
  add_device_option(predict);

  CLI11_PARSE(app, argc, argv);
  if (predict) {
    predict_command(settings, chosen_device(predict));
  } else {
    if (is_onnx(settings.weights) && train.count("--save") == 0) settings.training.save = "image_classifier.onnx";
    apply_training_options(train, kProgram, settings.training, {"--weights", settings.weights});
    train_command(settings, train);
  }
  return 0;
} catch (const std::exception& error) {
  return exit_status_for(error);
}
