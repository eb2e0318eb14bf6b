#include <algorithm>
#include <ebb/nn/detail/quantized_weight.hpp>
#include <ebb/nn/detail/type_name.hpp>
#include <ebb/nn/summary.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ostream>
#include <unordered_set>

namespace ebb::nn {

using namespace detail;

namespace {

using Row = std::array<std::string, 4>;

std::string with_commas(int64_t count) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(static_cast<size_t>(at), ",");
  return digits;
}

std::string laid_out(const std::vector<Row>& rows) {
  std::array<size_t, 3> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    const auto padding = [&](size_t i) { return std::string(widths[i] - row[i].size(), ' '); };
    text += join({row[0], padding(0), "  ", row[1], padding(1), "  ", padding(2), row[2], row[3].empty() ? "" : "  ",
                  row[3], "\n"});
  }
  return text;
}

/// Gives the number of values that the layer's own quantized weights stand for, without those already seen.
int64_t list_quantized(const Module& layer, std::unordered_set<const TensorImpl*>& seen, std::string& shapes) {
  int64_t count = 0;
  for (const auto& [name, buffer] : layer.named_buffers()) {
    if (name.find('.') != std::string::npos) continue;
    const int64_t columns = ModuleSurgery::quantized_columns(layer, ModuleSurgery::own_tensor(layer, name));
    if (columns == 0) continue;
    const bool is_new = seen.insert(&impl(buffer)).second;
    count += is_new ? buffer.size(0) * columns : 0;
    append_item(shapes, {name, " ", Shape{buffer.size(0), columns},
                         buffer.size(2) == block_bytes(8) ? " in 8" : " in 4", " bits", is_new ? "" : " tied"});
  }
  return count;
}

}  // namespace

std::string to_string(const Module& module) {
  std::vector<Row> rows{{"layer", "type", "parameters", "own shapes"}};
  std::unordered_set<const TensorImpl*> seen;
  int64_t quantized = 0;
  for (const auto& [path, layer] : module.named_modules()) {
    int64_t count = 0;
    std::string shapes;
    for (const auto& [name, parameter] : layer->named_parameters()) {
      count += parameter.numel();
      if (name.find('.') != std::string::npos) continue;
      append_item(shapes, {name, " ", parameter.shape(), parameter.requires_grad() ? "" : " frozen",
                           seen.insert(&impl(parameter)).second ? "" : " tied"});
    }
    quantized += list_quantized(*layer, seen, shapes);
    rows.push_back({path.empty() ? "(model)" : path, type_name(*layer), with_commas(count), shapes});
  }
  int64_t trainable = 0;
  int64_t frozen = 0;
  for (const Tensor& parameter : module.parameters())
    (parameter.requires_grad() ? trainable : frozen) += parameter.numel();
  return join({laid_out(rows), with_commas(trainable), " trainable and ", with_commas(frozen), " frozen parameters",
               quantized > 0 ? ", and " + with_commas(quantized) + " quantized weights" : ""});
}

std::ostream& operator<<(std::ostream& stream, const Module& module) { return stream << to_string(module); }

}  // namespace ebb::nn
