#pragma once

#include <ebb/train/column_encoder.hpp>

namespace ebb::train {

/// For TableEncoder's constructor.
struct TableEncoderOptions {
  /// Columns to leave out, such as the target and an id.
  std::vector<std::string> ignore{};
  /// Columns whose numbers or dates are only names.
  std::vector<std::string> categorical{};
  /// As in ColumnEncoderOptions.
  Tensor rows{};
  int64_t max_classes = 64;
  bool case_sensitive = false;
};

/// Turns a table's columns into a network's inputs. It finds them by name, so another table may have another order.
class TableEncoder {
 public:
  /// A column without a name, such as pandas's index, is left out.
  explicit TableEncoder(const datasets::Table& table, const TableEncoderOptions& options = {});

  void save(ModelFile& file) const;
  /// Takes its tensors out of the file, so that the model's are left.
  static TableEncoder extract(ModelFile& file);

  const std::vector<ColumnEncoder>& columns() const { return columns_; }
  /// f32 [rows, width()].
  [[nodiscard]] Tensor inputs(const datasets::Table& table) const;
  int64_t width() const;

 private:
  TableEncoder() = default;

  std::vector<ColumnEncoder> columns_;
};

}  // namespace ebb::train
