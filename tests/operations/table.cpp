#include "operations/rows.hpp"

namespace ebb::test {

const std::vector<Operation>& operations() {
  static const std::vector<Operation> table = [] {
    std::vector<Operation> rows;
    for (const auto& group : {view_rows(), subscript_rows(), elementwise_rows(), reduction_rows(), product_rows(),
                              layer_rows(), loss_rows(), toolbox_rows(), spectrum_rows(), distribution_rows()}) {
      rows.insert(rows.end(), group.begin(), group.end());
    }
    return rows;
  }();
  return table;
}

}  // namespace ebb::test
