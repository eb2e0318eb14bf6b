#pragma once

#include <ebb/datasets/csv.hpp>
#include <ebb/tensor/elementwise.hpp>

#include "model_file.hpp"

namespace examples {

/// Turns one column of a table into a network's inputs or targets, the same way for every table.
struct Feature {
  /// Measures the column on `rows`. Of its texts, the `most_classes` most frequent become classes.
  static Feature fit(const ebb::datasets::Table& table, int64_t column, const ebb::Tensor& rows, bool is_numeric,
                     size_t most_classes);
  static Feature load(const ModelFile& file, const std::string& key);
  void save(ModelFile& file, const std::string& key) const;

  bool is_numeric() const { return scaling.defined(); }
  /// f32 [rows], with NaN for a missing cell.
  ebb::Tensor standardized(const ebb::datasets::Table& table) const;
  ebb::Tensor unscaled(const ebb::Tensor& values) const { return values * scaling[1] + scaling[0]; }
  /// i64 [rows], with -1 for a missing cell or one of no class.
  ebb::Tensor labels(const ebb::datasets::Table& table) const;
  /// f32 [rows, width]: a number and whether it is missing, or an indicator for each class.
  ebb::Tensor inputs(const ebb::datasets::Table& table) const;

  std::string name;
  ebb::Tensor scaling{};  // f64 {mean, deviation}
  std::vector<std::string> classes{};
};

}  // namespace examples
