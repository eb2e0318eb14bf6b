// Trains a GRU on reviews in IMDB's folder layout, and judges new ones with it.

#include <ebb/datasets/download.hpp>

#include "training.hpp"

using namespace examples;

namespace {

constexpr const char* kProgram = "sentiment";

struct Settings {
  TrainingSettings training{.epochs = 3, .batch_size = 64, .lr = 5e-3};
  std::string folder, model;
  datasets::ImdbOptions imdb;
  datasets::DownloadOptions download;
  int64_t length = 256;
  int64_t words = 20'000;
  std::vector<std::string> texts;
};

struct Reader : nn::Module {
  static constexpr int64_t kWidth = 64;

  explicit Reader(int64_t words) : embed(add("embed", nn::Embedding(words, kWidth))) {
    const NoGrad no_grad;
    embed.weight *= 0.1;  // or a rare word would keep its random start
  }

  /// The GRU's mean state over each text [batch, tokens], without its padding.
  Tensor operator()(const Tensor& tokens) const {
    const Tensor lengths = maximum(sum(tokens != datasets::Vocabulary::kPadding, 1), 1);
    return head(dropout(sum(gru(embed(tokens), {}, lengths).output, 1) / lengths.unsqueeze(1)));
  }

  nn::Embedding& embed;
  nn::GRU& gru = add("gru", nn::GRU(kWidth, kWidth, {.batch_first = true}));
  nn::Dropout& dropout = add("dropout", nn::Dropout(0.3));
  nn::Linear& head = add("head", nn::Linear(kWidth, 2));
};

Tensor encode(const std::vector<std::string>& texts, const datasets::Vocabulary& vocabulary, int64_t length) {
  Tensors rows;
  for (const std::string& text : texts) rows.push_back(vocabulary.encode(datasets::tokenize(text), {length}));
  return stack(rows);
}

std::filesystem::path download_imdb(datasets::DownloadOptions options) {
  options.progress = [tenths = int64_t{-1}](const std::string& file, int64_t received, int64_t total) mutable {
    if (std::exchange(tenths, 10 * received / total) != 10 * received / total)
      std::cout << file << ": " << 10 * tenths << "%\n" << std::flush;
  };
  return datasets::download("imdb", options);
}

void train_command(const Settings& settings) {
  const TrainingSettings& training = settings.training;
  const datasets::Reviews reviews = datasets::imdb(
      settings.folder.empty() ? download_imdb(settings.download) : std::filesystem::path(settings.folder),
      settings.imdb);
  const auto vocabulary = datasets::Vocabulary::from_texts(reviews.train.texts, {.max_size = settings.words});
  const auto dataset = [&](const datasets::LabelledTexts& split) {
    return datasets::TensorDataset{encode(split.texts, vocabulary, settings.length), split.labels};
  };
  const datasets::Dataset test = dataset(reviews.test);
  std::cout << reviews.train.texts.size() << " texts to train on and " << test.size() << " to test with, in "
            << vocabulary.size() << " words\n";

  Reader model(vocabulary.size());
  model.to(training.device);
  Recipe recipe{.weight_decay = 0.01, .meaning = vocabulary.tokens()};
  recipe.meaning.push_back(std::to_string(settings.length));
  const train::History history = fit(model, recipe, dataset(reviews.train), test, training);
  const train::Predictions result = predict(model, test, training);

  train::ModelFile file{model.state_dict(), {{"program", kProgram}, {"length", std::to_string(settings.length)}}};
  file.set_list("token", vocabulary.tokens());
  save_model(file, training);
  save_report({"GRU on " + (settings.folder.empty() ? "IMDB" : settings.folder), history, result, reviews.classes,
               [&](int64_t i) { return reviews.test.texts[static_cast<size_t>(i)]; }},
              training);
  std::cout << "test accuracy: " << accuracy_of(result) << '\n';
}

void predict_command(const Settings& settings) {
  const train::ModelFile file = load_model(settings.model, kProgram);
  const datasets::Vocabulary vocabulary(file.list("token"));
  Reader model(vocabulary.size());
  model.load_state_dict(file.tensors);
  model.eval();
  const NoGrad no_grad;
  const auto [shares, labels] =
      max(softmax(model(encode(settings.texts, vocabulary, std::stoi(file.text("length")))), 1), 1);
  for (int64_t i = 0; i < labels.numel(); ++i)
    std::cout << (labels[i].item<bool>() ? "positive (" : "negative (") << percent(shares[i].item<double>()) << ")\n";
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  settings.training.save = "sentiment.safetensors";
  CLI::App app("Trains a GRU to tell positive reviews from negative ones, and judges new ones with it.");
  app.option_defaults()->always_capture_default()->take_last();
  app.require_subcommand(1);

  CLI::App& train = *app.add_subcommand("train", "Learn from a folder of reviews");
  train.add_option("folder", settings.folder,
                   "With train/neg, train/pos, test/neg and test/pos. Without it, IMDB is downloaded once");
  train.add_option("--mirror", settings.download.mirror, "Another address to download from")->type_name("URL");
  train.add_option("--encoding", settings.imdb.encoding, "Such as UTF-16 or WINDOWS-1252");
  train.add_option("--length", settings.length, "Tokens to read of each text")->check(at_least(1));
  train.add_option("--words", settings.words, "The size of the vocabulary")->check(at_least(3));
  add_training_options(train, settings.training);

  CLI::App& predict = *app.add_subcommand("predict", "Judge texts");
  predict.add_option("model", settings.model, "From train")->required();
  predict.add_option("texts", settings.texts, "Each in quotes")->required()->take_all()->default_str("");

  CLI11_PARSE(app, argc, argv);
  if (train) apply_training_options(train, kProgram, settings.training, {});
  predict ? predict_command(settings) : train_command(settings);
  return 0;
} catch (const std::exception& error) {
  return exit_status_for(error);
}
