#pragma once

#include <ebb/datasets/csv.hpp>
#include <ebb/train/model_file.hpp>

namespace ebb::train {

/// For ColumnEncoder's constructor.
struct ColumnEncoderOptions {
  /// The rows to measure, as integers. By default all.
  Tensor rows{};
  /// Takes numbers and dates as the names of classes too.
  bool categorical = false;
  /// Only this many of the most frequent texts become classes.
  int64_t max_classes = 64;
  /// Keeps "dog" and "DOG" apart.
  bool case_sensitive = false;
};

/// Turns one column of a table into a network's inputs or targets, the same way for every table.
class ColumnEncoder {
 public:
  enum class Kind : uint8_t { number, time, category };

  /// Measures the column's mean and deviation, or finds its classes.
  ColumnEncoder(const datasets::Table& table, const std::string& name, const ColumnEncoderOptions& options = {});

  /// Under `key`, beside the model.
  void save(ModelFile& file, const std::string& key) const;
  /// Takes its tensors out of the file, so that the model's are left.
  static ColumnEncoder extract(ModelFile& file, const std::string& key);

  const std::string& name() const { return name_; }
  Kind kind() const { return kind_; }
  /// Sorted, and each in its most frequent spelling.
  const std::vector<std::string>& classes() const { return classes_; }

  /// f32 [rows, width()]: an indicator for each class, or a standardized value and whether it is missing.
  [[nodiscard]] Tensor inputs(const datasets::Table& table) const;
  int64_t width() const { return kind_ == Kind::category ? std::ssize(classes_) : 2; }
  /// Labels as i64 [rows], with -1 for no class. Or standardized values as f32 [rows, 1], with NaN for a missing one.
  [[nodiscard]] Tensor targets(const datasets::Table& table) const;
  /// Standardized values in the column's own unit again, as f64.
  [[nodiscard]] Tensor unscale(const Tensor& values) const;

 private:
  ColumnEncoder() = default;

  [[nodiscard]] Tensor values_in(const datasets::Table& table) const;
  void measure(const Tensor& values);
  void find_classes(const datasets::Table& table, const Tensor& rows, const ColumnEncoderOptions& options);
  std::string key_of(const std::string& text) const;

  std::string name_;
  Kind kind_ = Kind::category;
  double mean_ = 0;
  double deviation_ = 1;
  std::vector<std::string> classes_;
  bool case_sensitive_ = false;
};

}  // namespace ebb::train
