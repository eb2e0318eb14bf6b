#include <algorithm>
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

}  // namespace

std::string to_string(const Module& module) {
  std::vector<Row> rows{{"layer", "type", "parameters", "own shapes"}};
  std::unordered_set<const TensorImpl*> seen;
  for (const auto& [path, layer] : module.named_modules()) {
    int64_t count = 0;
    std::string shapes;
    for (const auto& [name, parameter] : layer->named_parameters()) {
      count += parameter.numel();
      if (name.find('.') != std::string::npos) continue;
      append_item(shapes, {name, " ", parameter.shape(), parameter.requires_grad() ? "" : " frozen",
                           seen.insert(&impl(parameter)).second ? "" : " tied"});
    }
    rows.push_back({path.empty() ? "(model)" : path, type_name(*layer), with_commas(count), shapes});
  }
  int64_t trainable = 0;
  int64_t frozen = 0;
  for (const Tensor& parameter : module.parameters())
    (parameter.requires_grad() ? trainable : frozen) += parameter.numel();
  return join({laid_out(rows), with_commas(trainable), " trainable and ", with_commas(frozen), " frozen parameters"});
}

std::ostream& operator<<(std::ostream& stream, const Module& module) { return stream << to_string(module); }

}  // namespace ebb::nn
