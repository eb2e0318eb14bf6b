#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/train/table_encoder.hpp>
#include <set>

namespace ebb::train {

using namespace detail;

namespace {

constexpr const char* kKey = "feature";

std::set<int64_t> columns_named(const datasets::Table& table, const std::vector<std::string>& names) {
  std::set<int64_t> columns;
  for (const std::string& name : names) columns.insert(table.column(name));
  return columns;
}

}  // namespace

TableEncoder::TableEncoder(const datasets::Table& table, const TableEncoderOptions& options) {
  const std::set<int64_t> ignored = columns_named(table, options.ignore);
  const std::set<int64_t> categorical = columns_named(table, options.categorical);
  for (int64_t column = 0; column < std::ssize(table.columns()); ++column) {
    const std::string& name = table.columns()[static_cast<size_t>(column)];
    if (ignored.contains(column) || name.empty()) continue;
    columns_.emplace_back(
        table, name,
        ColumnEncoderOptions{options.rows, categorical.contains(column), options.max_classes, options.case_sensitive});
  }
  check(!columns_.empty(), "TableEncoder", "the table has no column to predict from");
}

void TableEncoder::save(ModelFile& file) const {
  for (size_t i = 0; i < columns_.size(); ++i) columns_[i].save(file, join({kKey, ".", i}));
}

TableEncoder TableEncoder::extract(ModelFile& file) {
  TableEncoder encoder;
  for (size_t i = 0, count = file.list(kKey).size(); i < count; ++i)
    encoder.columns_.push_back(ColumnEncoder::extract(file, join({kKey, ".", i})));
  check(!encoder.columns_.empty(), "TableEncoder", "the model's file holds no encoder");
  return encoder;
}

Tensor TableEncoder::inputs(const datasets::Table& table) const {
  Tensors parts;
  for (const ColumnEncoder& column : columns_) parts.push_back(column.inputs(table));
  return cat(parts, 1);
}

int64_t TableEncoder::width() const {
  int64_t width = 0;
  for (const ColumnEncoder& column : columns_) width += column.width();
  return width;
}

}  // namespace ebb::train
