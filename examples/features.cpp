#include "features.hpp"

#include <algorithm>
#include <ebb/ebb.hpp>
#include <ebb/ml/scaler.hpp>

namespace examples {

using namespace ebb;

namespace {

Tensor numbers_of(const datasets::Table& table, const std::string& name) {
  Tensor numbers = table.numbers(table.column(name), DType::f64);
  if (const Tensor rows = nonzero(isinf(numbers)); rows.numel() > 0)
    throw Error("line " + std::to_string(table.line_of(rows[0].item<int64_t>())) + " has an infinite \"" + name + "\"");
  return numbers;
}

/// One spelling for each class: pandas writes 7 as 7.0 once its column has a gap, and R writes a gap as NA.
std::vector<std::string> names_in(const datasets::Table& table, const std::string& name) {
  constexpr std::array kGaps{"NA", "N/A", "#N/A", "<NA>", "NaN", "nan"};
  std::vector<std::string> texts = table.texts(table.column(name));
  for (std::string& text : texts) {
    const size_t mark = text.find_first_not_of("-0123456789");
    if (mark > 0 && mark != std::string::npos && (text.substr(mark) == ".0" || text.substr(mark) == ",0"))
      text.resize(mark);
    if (std::ranges::count(kGaps, text) > 0) text.clear();
  }
  return texts;
}

}  // namespace

Feature Feature::fit(const datasets::Table& table, int64_t column, const Tensor& rows, bool is_numeric,
                     size_t most_classes) {
  Feature feature{table.columns()[static_cast<size_t>(column)]};
  if (is_numeric) {
    ml::StandardScaler scaler;
    scaler.fit(index_select(numbers_of(table, feature.name), 0, rows).unsqueeze(1));
    feature.scaling = cat({scaler.mean(), scaler.scale()});
    return feature;
  }
  const std::vector<std::string> names = names_in(table, feature.name);
  std::map<std::string, int64_t> counts;
  for (const int64_t row : rows.to_vector<int64_t>()) ++counts[names[static_cast<size_t>(row)]];
  counts.erase("");
  for (const auto& [name, count] : counts) feature.classes.push_back(name);
  std::ranges::sort(feature.classes, {}, [&](const std::string& name) { return std::pair(-counts[name], name); });
  feature.classes.resize(std::min(counts.size(), most_classes));
  std::ranges::sort(feature.classes);
  return feature;
}

Feature Feature::load(const ModelFile& file, const std::string& key) {
  const auto scaling = file.tensors.find(key + ".scaling");
  return {file.text(key), scaling != file.tensors.end() ? scaling->second : Tensor(), file.list(key + ".class")};
}

void Feature::save(ModelFile& file, const std::string& key) const {
  file.metadata[key] = name;
  file.set_list(key + ".class", classes);
  if (is_numeric()) file.tensors[key + ".scaling"] = scaling;
}

Tensor Feature::standardized(const datasets::Table& table) const {
  return ((numbers_of(table, name) - scaling[0]) / scaling[1]).to(DType::f32);
}

Tensor Feature::labels(const datasets::Table& table) const {
  std::vector<int64_t> labels;
  for (const std::string& text : names_in(table, name)) {
    const auto found = std::ranges::lower_bound(classes, text);
    labels.push_back(found != classes.end() && *found == text ? found - classes.begin() : -1);
  }
  return tensor(labels);
}

Tensor Feature::inputs(const datasets::Table& table) const {
  if (!is_numeric()) return (labels(table).unsqueeze(1) == arange(std::ssize(classes))).to(DType::f32);
  const Tensor values = standardized(table);
  return stack({where(isnan(values), 0, values), isnan(values)}, 1);
}

}  // namespace examples
