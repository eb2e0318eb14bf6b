// Trains a classifier or a regressor on a CSV file, and writes its predictions as another.

#include <cmath>
#include <ctime>

#include "training.hpp"

using namespace examples;
using train::ColumnEncoder;
using train::TableEncoder;

namespace {

constexpr const char* kProgram = "tabular";

struct Settings {
  TrainingSettings training{.epochs = 50, .batch_size = 32, .lr = 1e-2};
  std::string table, target, task, model, predictions;
  train::TableEncoderOptions encoder;
  double validation_share = 0.2;
  datasets::CsvOptions csv;
};

bool has_classes(const ColumnEncoder& column) { return column.kind() == ColumnEncoder::Kind::category; }

nn::Sequential network_for(const TableEncoder& features, const ColumnEncoder& target) {
  constexpr int64_t kWidth = 64;
  return nn::Sequential(nn::Linear(features.width(), kWidth), nn::ReLU(), nn::Linear(kWidth, kWidth), nn::ReLU(),
                        nn::Linear(kWidth, has_classes(target) ? target.width() : 1));
}

/// Text, or a few whole numbers, are classes.
ColumnEncoder encode_target(const datasets::Table& table, const Settings& settings) {
  constexpr int64_t kMostClasses = 1000;
  constexpr int64_t kFewNumbers = 10;
  const auto encode = [&](bool categorical) {
    return ColumnEncoder(table, settings.target, {{}, categorical, kMostClasses + 1, settings.encoder.case_sensitive});
  };
  ColumnEncoder target = encode(settings.task == "classify");
  const std::string name = '"' + target.name() + '"';
  if (settings.task.empty() && target.kind() == ColumnEncoder::Kind::number && encode(true).width() <= kFewNumbers) {
    const Tensor numbers = table.numbers(table.column(settings.target), DType::f64);
    if (!any(abs(numbers - round(numbers)) > 0).item<bool>()) target = encode(true);
  }
  if (!has_classes(target)) return target;
  if (settings.task == "regress") throw Error(name + " is text, and cannot be regressed");
  if (target.width() < 2 || target.width() > kMostClasses)
    throw Error(name + " must have 2 to " + std::to_string(kMostClasses) + " classes");
  if (settings.task.empty() && target.width() > std::max(table.size() / 2, kFewNumbers)) {
    throw Error("most rows have a " + name + " of their own, such as \"" + target.classes()[0] +
                "\"; make them plain numbers, or insist with --task classify");
  }
  return target;
}

/// Says how a column was understood, unless it is simply numbers.
void describe(const ColumnEncoder& column, const datasets::Table& table, size_t most_names) {
  if (column.kind() == ColumnEncoder::Kind::time) std::cout << "  \"" << column.name() << "\" is a point in time\n";
  if (!has_classes(column)) return;
  std::cout << "  \"" << column.name() << "\" has " << column.width() << " classes";
  for (size_t i = 0; i < std::min(column.classes().size(), most_names); ++i)
    std::cout << (i == 0 ? ": " : ", ") << column.classes()[i];
  if (column.classes().size() > most_names) std::cout << ", ...";
  if (const auto none = sum(column.targets(table) < 0).item<int64_t>())
    std::cout << "; " << none << " rows have none of them";
  std::cout << '\n';
}

std::vector<std::string> meaning_of(std::vector<ColumnEncoder> columns, const ColumnEncoder& target) {
  columns.push_back(target);
  std::vector<std::string> names;
  for (const ColumnEncoder& column : columns) {
    names.push_back(column.name());
    names.insert(names.end(), column.classes().begin(), column.classes().end());
  }
  return names;
}

std::vector<std::string> as_dates(const Tensor& seconds) {
  std::vector<std::string> dates;
  for (const std::time_t time : round(seconds).to_vector<int64_t>()) {
    std::tm fields{};
    std::array<char, 64> text{};
    gmtime_r(&time, &fields);
    dates.emplace_back(text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S", &fields));
  }
  return dates;
}

/// The table's own columns, then the prediction.
void write_predictions(const datasets::Table& table, const TableEncoder& features, const ColumnEncoder& target,
                       nn::Sequential& model, const Settings& settings) {
  const Tensor outputs =
      predict(model, datasets::TensorDataset{features.inputs(table), zeros({table.size()})}, settings.training).outputs;
  for (const ColumnEncoder& feature : features.columns()) {
    const auto unknown = has_classes(feature) ? sum(feature.targets(table) < 0).item<int64_t>() : 0;
    if (unknown > 0) std::cout << unknown << " rows have a missing or unknown \"" << feature.name() << "\"\n";
  }
  const std::string name = "predicted " + target.name();
  if (std::ranges::count(table.columns(), name) > 0) throw Error(settings.table + " has \"" + name + "\" already");
  std::vector<datasets::CsvColumn> columns;
  if (has_classes(target)) {
    const auto [shares, labels] = max(softmax(outputs, 1), 1);
    std::vector<std::string> guesses;
    for (const int64_t label : labels.to_vector<int64_t>())
      guesses.push_back(target.classes()[static_cast<size_t>(label)]);
    const bool is_taken = std::ranges::count(table.columns(), "probability") > 0;
    columns = {{name, guesses}, {is_taken ? "probability of " + name : "probability", shares}};
  } else if (const Tensor values = target.unscale(outputs.squeeze(1)); target.kind() == ColumnEncoder::Kind::time) {
    columns = {{name, as_dates(values)}};
  } else {
    columns = {{name, values}};
  }
  datasets::save_table(settings.predictions, table, columns);
  std::cout << "wrote " << settings.predictions << '\n';
}

std::string describe_row(const datasets::Table& table, int64_t row) {
  std::string text = "line " + std::to_string(table.line_of(row));
  for (size_t i = 0; i < table.columns().size() && text.size() < 500; ++i)
    text += "\n" + table.columns()[i] + ": " + table.texts(static_cast<int64_t>(i))[static_cast<size_t>(row)];
  return text;
}

void train_command(const datasets::Table& table, Settings settings) {
  const TrainingSettings& training = settings.training;
  const ColumnEncoder target = encode_target(table, settings);
  const Tensor targets = target.targets(table);
  const Tensor labelled = nonzero(has_classes(target) ? targets >= 0 : ~isnan(targets.flatten())).flatten();
  const Tensor shuffled = index_select(labelled, 0, randperm(labelled.numel()));
  const int64_t held_out = std::llround(settings.validation_share * static_cast<double>(labelled.numel()));
  if (held_out == 0) throw Error("no row is left to validate with; raise --validation-share");
  if (held_out == labelled.numel()) throw Error("no row is left to train on; lower --validation-share");
  const Tensor validation_rows = shuffled.slice(0, 0, held_out);
  const Tensor training_rows = shuffled.slice(0, held_out);
  settings.encoder.rows = training_rows;
  settings.encoder.ignore.push_back(target.name());
  const TableEncoder features(table, settings.encoder);
  std::cout << (has_classes(target) ? "classifying \"" : "regressing \"") << target.name() << "\" from "
            << features.columns().size() << " columns: " << training_rows.numel() << " rows to train on, " << held_out
            << " to validate with, " << table.size() - labelled.numel() << " without a target\n";
  describe(target, table, 100);
  for (const ColumnEncoder& feature : features.columns()) describe(feature, table, 8);

  const datasets::Dataset all = datasets::TensorDataset{features.inputs(table), targets};
  nn::Sequential model = network_for(features, target);
  model.to(training.device);
  const train::History history = fit(model, {.weight_decay = 0.01, .meaning = meaning_of(features.columns(), target)},
                                     all.subset(training_rows), all.subset(validation_rows), training);
  const train::Predictions result = predict(model, all.subset(validation_rows), training);

  train::ModelFile file{model.state_dict(), {{"program", kProgram}}};
  target.save(file, "target");
  features.save(file);
  save_model(file, training);
  if (!settings.predictions.empty()) write_predictions(table, features, target, model, settings);
  save_report({target.name() + " in " + settings.table, history, result, target.classes(),
               [&](int64_t i) { return describe_row(table, validation_rows[i].item<int64_t>()); }},
              training);
  if (has_classes(target)) {
    std::cout << "validation accuracy: " << accuracy_of(result) << '\n';
  } else {
    const Tensor errors = target.unscale(result.outputs) - target.unscale(result.targets);
    std::cout << "validation RMSE: " << sqrt(mean(errors * errors)).item<double>()
              << ", MAE: " << mean(abs(errors)).item<double>() << '\n';
  }
}

void predict_command(const datasets::Table& table, const Settings& settings) {
  train::ModelFile file = load_model(settings.model, kProgram);
  const ColumnEncoder target = ColumnEncoder::extract(file, "target");
  const TableEncoder features = TableEncoder::extract(file);
  nn::Sequential model = network_for(features, target);
  model.load_state_dict(file.tensors);
  write_predictions(table, features, target, model, settings);
}

void add_table_options(CLI::App& app, Settings& settings) {
  datasets::CsvOptions& csv = settings.csv;
  app.add_option("table", settings.table, "A CSV file")->required();
  app.add_option("--predictions", settings.predictions, "Write the table with a prediction for each row")
      ->type_name("FILE")
      ->check(check_can_be_saved);
  app.add_option("--na-values", csv.na_values, "Further texts for a missing value, such as ?")
      ->take_all()
      ->default_str("");
  app.add_option("--encoding", csv.encoding, "Such as UTF-16 or WINDOWS-1252");
  app.add_option_function<char>(
      "--separator", [&csv](char mark) { csv.separator = mark; },
      "Between the cells. This and the next four are otherwise found from the file");
  app.add_option_function<char>("--decimal", [&csv](char mark) { csv.decimal = mark; }, ". or ,");
  app.add_option_function<bool>("--header", [&csv](bool has) { csv.header = has; }, "true or false");
  app.add_option_function<int>("--skip-lines", [&csv](int count) { csv.skip_lines = count; }, "Above the header");
  app.add_option_function<bool>(
      "--day-first", [&csv](bool is) { csv.day_first = is; }, "true if 01/02/2024 is in February");
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  settings.training.save = "tabular.safetensors";
  CLI::App app("Trains a classifier or a regressor on a CSV file, and predicts with it.");
  app.option_defaults()->always_capture_default()->take_last();
  app.require_subcommand(1);

  CLI::App& train = *app.add_subcommand("train", "Learn one column from the others");
  add_table_options(train, settings);
  train.add_option("--target", settings.target, "The column's name; without a header, its number from 1")->required();
  train.add_option("--task", settings.task, "By default, text and up to 10 whole numbers are classes")
      ->check(CLI::IsMember({"classify", "regress"}));
  train.add_option("--ignore", settings.encoder.ignore, "Columns to leave out, such as an id")
      ->take_all()
      ->default_str("");
  train.add_option("--categorical", settings.encoder.categorical, "Columns whose numbers are only names")
      ->take_all()
      ->default_str("");
  train.add_flag("--case-sensitive", settings.encoder.case_sensitive, "Keep dog and DOG apart as classes");
  train.add_option("--validation-share", settings.validation_share, "Of the rows, to hold out")
      ->check(CLI::Range(0.0, 1.0));
  add_training_options(train, settings.training);

  CLI::App& predict = *app.add_subcommand("predict", "Predict for a table with the same columns, in any order");
  predict.add_option("model", settings.model, "From train")->required();
  add_table_options(predict, settings);
  predict.get_option("--predictions")->required();

  CLI11_PARSE(app, argc, argv);
  const std::vector<NamedFile> files{
      {"the table", settings.table}, {"the model", settings.model}, {"--predictions", settings.predictions}};
  train ? apply_training_options(train, kProgram, settings.training, {}, files) : check_distinct_files(files);
  const datasets::Table table = datasets::load_table(settings.table, settings.csv);
  if (table.size() == 0) throw Error(settings.table + " has no rows below its header");
  predict ? predict_command(table, settings) : train_command(table, settings);
  return 0;
} catch (const std::exception& error) {
  return exit_status_for(error);
}
