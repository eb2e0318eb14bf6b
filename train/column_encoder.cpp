#include <algorithm>
#include <ebb/datasets/detail/unicode.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/statistics.hpp>
#include <ebb/train/column_encoder.hpp>

namespace ebb::train {

using namespace detail;

namespace {

constexpr std::string_view kOp = "ColumnEncoder";

using Counts = std::map<std::string, int64_t>;

/// pandas writes 7 as 7.0 once its column has a gap, and R writes a gap as NA.
std::vector<std::string> names_in(const datasets::Table& table, const std::string& name) {
  constexpr std::array kGaps{"NA", "N/A", "#N/A", "<NA>", "NaN", "nan"};
  std::vector<std::string> texts = table.texts(table.column(name));
  for (std::string& text : texts) {
    const size_t mark = text.find_first_not_of("-0123456789");
    if (mark > 0 && mark != std::string::npos && (text[mark] == '.' || text[mark] == ',') &&
        text.substr(mark + 1) == "0")
      text.resize(mark);
    if (std::ranges::count(kGaps, text) > 0) text.clear();
  }
  return texts;
}

/// What stands before and after the number in "5 kg" or "USD 5". A code such as "P001" has no unit.
std::optional<std::pair<std::string_view, std::string_view>> unit_of(std::string_view text) {
  const size_t first = text.find_first_of("-0123456789");
  if (first == std::string_view::npos) return {};
  const std::string_view before = text.substr(0, first);
  const std::string_view after = text.substr(std::min(text.find_first_not_of("0123456789.,", first + 1), text.size()));
  const bool is_currency =
      before.size() == 4 && before.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 3 && before[3] == ' ';
  return before.empty() != after.empty() && (before.empty() || is_currency) ? std::optional(std::pair(before, after))
                                                                            : std::nullopt;
}

/// As classes, amounts would lose their order, and most of them any meaning.
void refuse_amounts(const std::string& name, const Counts& texts) {
  constexpr size_t kFew = 12;
  if (texts.size() <= kFew) return;
  const std::string& first = texts.begin()->first;
  check(!unit_of(first) ||
            std::ranges::any_of(texts, [&](const auto& text) { return unit_of(text.first) != unit_of(first); }),
        kOp, "\"", name, "\" has numbers with a unit, such as \"", first,
        "\"; make them plain numbers, or name the column as categorical");
}

/// A few codes among many numbers.
bool are_numbers_with_typos(const Counts& texts) {
  const auto codes = std::ranges::count_if(
      texts, [](const auto& text) { return text.first.find_first_not_of("0123456789") != std::string::npos; });
  return codes > 0 && 20 * codes < std::ssize(texts);
}

}  // namespace

ColumnEncoder::ColumnEncoder(const datasets::Table& table, const std::string& name, const ColumnEncoderOptions& options)
    : case_sensitive_(options.case_sensitive) {
  check(options.max_classes >= 1, kOp, "max_classes must be 1 or more, got ", options.max_classes);
  const int64_t column = table.column(name);
  name_ = table.columns()[static_cast<size_t>(column)];
  if (!options.categorical && table.is_numeric(column)) {
    kind_ = Kind::number;
  } else if (!options.categorical && table.is_time(column)) {
    kind_ = Kind::time;
  }
  const Tensor all = arange(table.size());
  const Tensor rows = options.rows.defined() ? index_select(all, 0, options.rows.to(Device::cpu)) : all;
  kind_ == Kind::category ? find_classes(table, rows, options) : measure(index_select(values_in(table), 0, rows));
}

Tensor ColumnEncoder::values_in(const datasets::Table& table) const {
  const int64_t column = table.column(name_);
  Tensor values = kind_ == Kind::time ? table.times(column) : table.numbers(column, DType::f64);
  if (const Tensor rows = nonzero(isinf(values)); rows.numel() > 0)
    fail(kOp, "line ", table.line_of(rows[0].item<int64_t>()), " has an infinite \"", name_, "\"");
  return values;
}

void ColumnEncoder::measure(const Tensor& values) {
  const Tensor present = masked_select(values, ~isnan(values));
  if (present.numel() == 0) return;
  mean_ = mean(present).item<double>();
  if (any(present != present[0]).item<bool>()) deviation_ = ebb::std(present, {}, {.correction = 0}).item<double>();
}

std::string ColumnEncoder::key_of(const std::string& text) const {
  return case_sensitive_ ? composed(text) : folded(text);
}

void ColumnEncoder::find_classes(const datasets::Table& table, const Tensor& rows,
                                 const ColumnEncoderOptions& options) {
  const std::vector<std::string> names = names_in(table, name_);
  Counts texts;
  for (const int64_t row : rows.to_vector<int64_t>()) ++texts[names[static_cast<size_t>(row)]];
  texts.erase("");
  if (!options.categorical) refuse_amounts(name_, texts);
  if (!options.categorical && are_numbers_with_typos(texts))
    std::ignore = table.numbers(table.column(name_));  // names one

  struct Class {
    int64_t count = 0;
    int64_t spelling_count = 0;
    std::string spelling;
  };
  std::map<std::string, Class> by_key;
  for (const auto& [text, count] : texts) {
    Class& own = by_key[key_of(text)];
    own.count += count;
    if (count >= own.spelling_count) own = {own.count, count, composed(text)};  // of two, the lower case
  }
  std::vector<std::pair<int64_t, std::string>> ranked;
  for (const auto& [key, own] : by_key) {
    if (!key.empty()) ranked.emplace_back(-own.count, own.spelling);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), static_cast<size_t>(options.max_classes)));
  for (const auto& [count, spelling] : ranked) classes_.push_back(spelling);
  std::ranges::sort(classes_);
}

void ColumnEncoder::save(ModelFile& file, const std::string& key) const {
  file.metadata[key] = name_;
  file.set_list(key + ".class", classes_);
  if (kind_ == Kind::time) file.metadata[key + ".time"] = "yes";
  if (case_sensitive_) file.metadata[key + ".case_sensitive"] = "yes";
  if (kind_ != Kind::category) file.tensors[key + ".scaling"] = tensor(std::vector{mean_, deviation_});
}

ColumnEncoder ColumnEncoder::extract(ModelFile& file, const std::string& key) {
  ColumnEncoder encoder;
  encoder.name_ = file.text(key);
  encoder.classes_ = file.list(key + ".class");
  encoder.case_sensitive_ = file.metadata.contains(key + ".case_sensitive");
  if (const auto scaling = file.tensors.extract(key + ".scaling")) {
    check(scaling.mapped().shape() == Shape{2}, kOp, scaling.key(), " must hold a mean and a deviation");
    encoder.kind_ = file.metadata.contains(key + ".time") ? Kind::time : Kind::number;
    encoder.mean_ = scaling.mapped()[0].item<double>();
    encoder.deviation_ = scaling.mapped()[1].item<double>();
  }
  return encoder;
}

Tensor ColumnEncoder::targets(const datasets::Table& table) const {
  if (kind_ != Kind::category) return ((values_in(table) - mean_) / deviation_).to(DType::f32).unsqueeze(1);
  // The very spelling goes first: a model of release 0.1.0 may have a class for each.
  Counts by_text;
  Counts by_key;
  for (const std::string& name : classes_) {
    by_text.emplace(name, &name - classes_.data());
    by_key.emplace(key_of(name), &name - classes_.data());
  }
  std::vector<int64_t> labels;
  for (const std::string& text : names_in(table, name_)) {
    const auto [known, is_new] = by_text.try_emplace(text, -1);
    if (is_new && by_key.contains(key_of(text))) known->second = by_key.at(key_of(text));
    labels.push_back(known->second);
  }
  return tensor(labels);
}

Tensor ColumnEncoder::inputs(const datasets::Table& table) const {
  const Tensor values = targets(table);
  if (kind_ == Kind::category) return (values.unsqueeze(1) == arange(width())).to(DType::f32);
  return cat({where(isnan(values), 0, values), isnan(values)}, 1);
}

Tensor ColumnEncoder::unscale(const Tensor& values) const {
  check(kind_ != Kind::category, "unscale", "\"", name_, "\" has classes, and no scale");
  return values.to(DType::f64) * deviation_ + mean_;
}

}  // namespace ebb::train
