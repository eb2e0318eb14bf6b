#include <algorithm>
#include <ebb/onnx/operators/table.hpp>

namespace ebb::detail::onnx {
namespace {

const std::map<std::string_view, Operator>& operator_table() {
  static const auto* table = [] {
    auto* all = new std::map<std::string_view, Operator>;  // never destroyed: a static model may outlive it
    for (const auto family : {attention_operators, control_operators, elementwise_operators, indexing_operators,
                              layer_operators, quantized_operators, recurrent_operators, reduction_operators,
                              resampling_operators, shape_operators, signal_operators, window_operators}) {
      for (Operator& op : family()) {
        op.on_host = host_function_for(op.name);
        all->emplace(op.name, op);
      }
    }
    return all;
  }();
  return *table;
}

std::vector<std::string_view> words_of(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  for (size_t start = 0; start < text.size(); start += words.back().size() + 1)
    words.push_back(text.substr(start, text.find(separator, start) - start));
  return words;
}

/// The first of its values that is not among the choices.
std::optional<std::string> odd_value(const Attribute& attribute, std::string_view choices) {
  std::vector<std::string> values = attribute.texts;
  for (const int64_t integer : attribute.integers) {
    if (choices != "type") values.push_back(std::to_string(integer));
    if (choices == "type" && integer != 0 && !dtype_for(integer)) return type_name_for(integer);
  }
  const std::vector<std::string_view> taken = words_of(choices, '|');
  for (const std::string& value : values) {
    if (std::ranges::count(taken, value) == 0) return value;
  }
  return {};
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  const auto found = operator_table().find(name);
  return found != operator_table().end() ? &found->second : nullptr;
}

std::string lack_in(const Node& node) {
  const std::vector<std::string_view> taken = words_of(node.op->attributes, ' ');
  for (const auto& [name, attribute] : node.attributes) {
    const auto word = std::ranges::find(taken, name, [](std::string_view own) { return own.substr(0, own.find('=')); });
    if (word == taken.end()) return text_of(node.op->name, " with the attribute ", name.substr(0, 100));
    if (word->size() == name.size()) continue;
    if (const std::optional<std::string> value = odd_value(*attribute, word->substr(name.size() + 1)))
      return text_of(node.op->name, " with ", name, "=", value->substr(0, 100));
  }
  return {};
}

}  // namespace ebb::detail::onnx

std::map<std::string, std::string> ebb::onnx_operators() {
  std::map<std::string, std::string> operators{{"Constant", "value value_float value_floats value_int value_ints"}};
  for (const auto& [name, op] : detail::onnx::operator_table()) operators.emplace(name, op.attributes);
  return operators;
}
