// Trains a classifier or a regressor on a CSV file, and writes its predictions as another.

#include <cmath>
#include <ebb/ml/metrics.hpp>
#include <set>

#include "features.hpp"
#include "report.hpp"
#include "training_options.hpp"

using namespace examples;

namespace {

constexpr const char* kProgram = "tabular";

struct Settings {
  TrainingSettings training{.epochs = 50, .batch_size = 32, .lr = 1e-2};
  std::string table, target, task, model, predictions;
  std::vector<std::string> ignored, categorical;
  double validation_share = 0.2;
  datasets::CsvOptions csv;
};

/// How a table's columns become inputs and targets.
struct Schema {
  std::vector<Feature> features;
  Feature target;

  Tensor inputs(const datasets::Table& table) const {
    Tensors parts;
    for (const Feature& feature : features) parts.push_back(feature.inputs(table));
    return cat(parts, 1);
  }
  Tensor targets(const datasets::Table& table) const {
    return target.is_numeric() ? target.standardized(table).unsqueeze(1) : target.labels(table);
  }
  std::vector<std::string> meaning() const {
    std::vector<std::string> names;
    const auto add = [&](const Feature& feature) {
      names.push_back(feature.name);
      names.insert(names.end(), feature.classes.begin(), feature.classes.end());
    };
    std::ranges::for_each(features, add);
    add(target);
    return names;
  }
  nn::Sequential network(int64_t inputs) const {
    constexpr int64_t kWidth = 64;
    return nn::Sequential(nn::Linear(inputs, kWidth), nn::ReLU(), nn::Linear(kWidth, kWidth), nn::ReLU(),
                          nn::Linear(kWidth, target.is_numeric() ? 1 : std::ssize(target.classes)));
  }
};

/// Text, or a few whole numbers, are classes.
bool regresses(const datasets::Table& table, int64_t target, const std::string& task) {
  constexpr size_t kFewNumbers = 10;
  if (!task.empty()) return task == "regress";
  if (!table.is_numeric(target)) return false;
  const Tensor numbers = table.numbers(target, DType::f64);
  return Feature::fit(table, target, arange(table.size()), false, kFewNumbers + 1).classes.size() > kFewNumbers ||
         any(abs(numbers - round(numbers)) > 0).item<bool>();
}

Schema fit_schema(const datasets::Table& table, const Feature& target, const Tensor& rows, const Settings& settings) {
  constexpr size_t kMostIndicators = 64;
  const auto columns_named = [&](const std::vector<std::string>& names) {
    std::set<int64_t> columns;
    for (const std::string& name : names) columns.insert(table.column(name));
    return columns;
  };
  std::set<int64_t> ignored = columns_named(settings.ignored);
  const std::set<int64_t> categorical = columns_named(settings.categorical);
  ignored.insert(table.column(target.name));
  Schema schema{{}, target};
  for (int64_t column = 0; column < std::ssize(table.columns()); ++column) {
    const bool is_index = table.columns()[static_cast<size_t>(column)].empty();  // as pandas writes it
    if (ignored.contains(column) || is_index) continue;
    schema.features.push_back(
        Feature::fit(table, column, rows, table.is_numeric(column) && !categorical.contains(column), kMostIndicators));
  }
  if (schema.features.empty()) throw Error(settings.table + " has no column to predict from");
  return schema;
}

/// The table's own columns, then the prediction.
void write_predictions(const datasets::Table& table, const Schema& schema, nn::Sequential& model,
                       const Settings& settings) {
  const Tensor outputs =
      evaluate(model, datasets::TensorDataset{schema.inputs(table), zeros({table.size()})}, settings.training).outputs;
  std::vector<datasets::CsvColumn> columns;
  for (const std::string& name : table.columns()) columns.push_back({name, table.texts(std::ssize(columns))});
  for (const Feature& feature : schema.features) {
    const int64_t column = table.column(feature.name);
    // So that the file has one decimal mark.
    if (feature.is_numeric()) columns[static_cast<size_t>(column)].values = table.numbers(column, DType::f64);
    const auto unknown = feature.is_numeric() ? 0 : sum(feature.labels(table) < 0).item<int64_t>();
    if (unknown > 0) std::cout << unknown << " rows have a missing or unknown \"" << feature.name << "\"\n";
  }
  const std::string name = "predicted " + schema.target.name;
  if (std::ranges::count(table.columns(), name) > 0) throw Error(settings.table + " has \"" + name + "\" already");
  const bool is_taken = std::ranges::count(table.columns(), "probability") > 0;
  if (schema.target.is_numeric()) {
    columns.push_back({name, schema.target.unscaled(outputs.squeeze(1))});
  } else {
    const auto [shares, labels] = max(softmax(outputs, 1), 1);
    std::vector<std::string> guesses;
    for (const int64_t label : labels.to_vector<int64_t>())
      guesses.push_back(schema.target.classes[static_cast<size_t>(label)]);
    columns.insert(columns.end(), {{name, guesses}, {is_taken ? "probability of " + name : "probability", shares}});
  }
  datasets::save_table(settings.predictions, columns);
  std::cout << "wrote " << settings.predictions << '\n';
}

std::string describe_row(const datasets::Table& table, int64_t row) {
  std::string text = "line " + std::to_string(table.line_of(row));
  for (size_t i = 0; i < table.columns().size() && text.size() < 500; ++i)
    text += "\n" + table.columns()[i] + ": " + table.texts(static_cast<int64_t>(i))[static_cast<size_t>(row)];
  return text;
}

Feature fit_target(const datasets::Table& table, const Settings& settings) {
  constexpr size_t kMostClasses = 1000;
  const int64_t column = table.column(settings.target);
  Feature target =
      Feature::fit(table, column, arange(table.size()), regresses(table, column, settings.task), kMostClasses + 1);
  if (target.is_numeric() && !settings.training.report.empty())
    throw Error("--report is for classifiers, and \"" + target.name + "\" is regressed");
  if (!target.is_numeric() && (target.classes.size() < 2 || target.classes.size() > kMostClasses))
    throw Error("\"" + target.name + "\" must have 2 to " + std::to_string(kMostClasses) + " classes");
  if (settings.task.empty() && std::ssize(target.classes) > std::max<int64_t>(table.size() / 2, 10)) {
    throw Error("most rows have a \"" + target.name + "\" of their own, such as \"" + target.classes[0] +
                "\"; make them plain numbers, or insist with --task classify");
  }
  return target;
}

void print_scores(const Feature& target, const Evaluation& result) {
  if (target.is_numeric()) {
    const Tensor truth = target.unscaled(result.targets);
    const Tensor guess = target.unscaled(result.outputs);
    std::cout << "validation RMSE: " << std::sqrt(ml::mean_squared_error(truth, guess))
              << ", MAE: " << ml::mean_absolute_error(truth, guess) << '\n';
  } else {
    std::cout << "validation accuracy: " << percent(result.accuracy()) << '\n';
  }
}

void train_command(const datasets::Table& table, const Settings& settings) {
  const TrainingSettings& training = settings.training;
  const Feature target = fit_target(table, settings);
  const Tensor labelled =
      nonzero(target.is_numeric() ? ~isnan(target.standardized(table)) : target.labels(table) >= 0).flatten();
  const Tensor shuffled = index_select(labelled, 0, randperm(labelled.numel()));
  const int64_t held_out = std::llround(settings.validation_share * static_cast<double>(labelled.numel()));
  if (held_out == 0) throw Error("no row is left to validate with; raise --validation-share");
  if (held_out == labelled.numel()) throw Error("no row is left to train on; lower --validation-share");
  const Tensor validation_rows = shuffled.slice(0, 0, held_out);
  const Tensor training_rows = shuffled.slice(0, held_out);
  const Schema schema = fit_schema(table, target, training_rows, settings);
  std::cout << (target.is_numeric() ? "regressing \"" : "classifying \"") << target.name << "\" from "
            << schema.features.size() << " columns: " << training_rows.numel() << " rows to train on, " << held_out
            << " to validate with, " << table.size() - labelled.numel() << " without a target\n";

  const Tensor inputs = schema.inputs(table);
  const datasets::Dataset all = datasets::TensorDataset{inputs, schema.targets(table)};
  nn::Sequential model = schema.network(inputs.size(1));
  model.to(training.device);
  const History history = train(model, {.weight_decay = 0.01, .meaning = schema.meaning()}, all.subset(training_rows),
                                all.subset(validation_rows), training);
  const Evaluation result = evaluate(model, all.subset(validation_rows), training);

  ModelFile file{model.state_dict(), {{"program", kProgram}}};
  target.save(file, "target");
  for (size_t i = 0; i < schema.features.size(); ++i) schema.features[i].save(file, ModelFile::item_key("feature", i));
  file.save(training.save);
  if (!settings.predictions.empty()) write_predictions(table, schema, model, settings);
  if (!training.report.empty()) {
    write_report(training.report, {target.name + " in " + settings.table, target.classes, history, result,
                                   [&](int64_t i) { return describe_row(table, validation_rows[i].item<int64_t>()); }});
  }
  print_scores(target, result);
}

void predict_command(const datasets::Table& table, const Settings& settings) {
  ModelFile file = ModelFile::load(settings.model, kProgram);
  Schema schema{{}, Feature::load(file, "target")};
  for (size_t i = 0, count = file.list("feature").size(); i < count; ++i)
    schema.features.push_back(Feature::load(file, ModelFile::item_key("feature", i)));
  std::erase_if(file.tensors, [](const auto& entry) { return entry.first.ends_with(".scaling"); });
  nn::Sequential model = schema.network(schema.inputs(table).size(1));
  model.load_state_dict(file.tensors);
  write_predictions(table, schema, model, settings);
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
      "Between the cells. This and the next three are otherwise found from the file");
  app.add_option_function<char>("--decimal", [&csv](char mark) { csv.decimal = mark; }, ". or ,");
  app.add_option_function<bool>("--header", [&csv](bool has) { csv.header = has; }, "true or false");
  app.add_option_function<int>("--skip-lines", [&csv](int count) { csv.skip_lines = count; }, "Above the header");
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
  train.add_option("--ignore", settings.ignored, "Columns to leave out, such as an id")->take_all()->default_str("");
  train.add_option("--categorical", settings.categorical, "Columns whose numbers are only names")
      ->take_all()
      ->default_str("");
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
