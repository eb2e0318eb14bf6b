#include <algorithm>
#include <charconv>
#include <cmath>
#include <ebb/onnx/detail/pattern.hpp>

namespace ebb::detail::onnx {

void Pattern::parse(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find_first_of("?(),"));
  text.remove_prefix(word.size());
  if (word[0] >= 'a') {
    letter = word[0];
  } else if (word[0] < 'A') {
    std::from_chars(word.begin(), word.end(), number);
  } else {
    op = word;
    is_optional = text[0] == '?';
    for (text.remove_prefix(is_optional ? 1 : 0); text[0] != ')';) {
      text.remove_prefix(1);
      operands.push_back(Pattern());
      operands.back().parse(text);
    }
    text.remove_prefix(1);
  }
}

Matcher::Matcher(const Graph& graph, const Program& program) : graph_(graph), program_(program) {
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    graph.nodes[i].for_each_use([&](Slot slot) { readers_[slot].push_back(i); });
    if (graph.nodes[i].outputs.size() == 1) writers_[graph.nodes[i].outputs[0]] = i;
  }
  for (const Slot slot : graph.outputs) readers_[slot].push_back(graph.nodes.size());
}

std::optional<Match> Matcher::find(const Pattern& pattern, size_t last, const Accept& accept) const {
  Match found;
  const auto is_good = [&] {
    return !found.nodes.empty() && found.nodes[0] == last && is_closed(found, last) && accept(found);
  };
  return match(pattern, graph_.nodes[last].outputs[0], found, is_good) ? std::optional(found) : std::nullopt;
}

void Matcher::take(const Match& match) {
  for (const size_t node : match.nodes) writers_.erase(graph_.nodes[node].outputs[0]);
}

/// It backtracks: a choice stands only if `rest` succeeds with it.
bool Matcher::match(const Pattern& pattern, Slot slot, Match& found, const Rest& rest) const {
  if (!pattern.op.empty())
    return match_node(pattern, slot, found, rest) ||
           (pattern.is_optional && match(pattern.operands[0], slot, found, rest));
  if (pattern.letter == 0) {
    const Value& constant = program_.constants[slot];
    const std::optional<Scalar> number = constant.number();
    if (!number) return false;
    const double tolerance = element_size(constant.numbers()->dtype) == 2 ? 4e-3 : 1e-6;
    return (number->real() == pattern.number || std::abs(number->real() / pattern.number - 1) <= tolerance) && rest();
  }
  Slot& bound = found.slots[pattern.letter - 'a'];
  if (bound != kAbsent || slot == kAbsent) return slot != kAbsent && bound == slot && rest();
  bound = slot;
  if (rest()) return true;
  bound = kAbsent;
  return false;
}

bool Matcher::match_node(const Pattern& pattern, Slot slot, Match& found, const Rest& rest) const {
  const auto writer = writers_.find(slot);
  if (writer == writers_.end()) return false;
  const Node& node = graph_.nodes[writer->second];
  // A reduction may have its axes as a further input.
  if (!node.is(pattern.op) || (node.inputs.size() != pattern.operands.size() && !pattern.op.starts_with("Reduce")) ||
      node.inputs.empty())
    return false;
  found.nodes.push_back(writer->second);
  if (match_operands(pattern, node.inputs, 0, found, rest)) return true;
  if ((node.is("Add") || node.is("Mul")) && match_operands(pattern, {node.inputs[1], node.inputs[0]}, 0, found, rest))
    return true;
  found.nodes.pop_back();
  return false;
}

bool Matcher::match_operands(const Pattern& pattern, const Slots& slots, size_t from, Match& found,
                             const Rest& rest) const {
  if (from == pattern.operands.size()) return rest();
  return match(pattern.operands[from], slots[from], found,
               [&] { return match_operands(pattern, slots, from + 1, found, rest); });
}

bool Matcher::is_closed(const Match& match, size_t last) const {
  const auto is_inside = [&](size_t node) { return std::ranges::count(match.nodes, node) > 0; };
  return std::ranges::all_of(match.nodes, [&](size_t node) {
    const Slot slot = graph_.nodes[node].outputs[0];
    return node == last ||
           (std::ranges::count(match.slots, slot) == 0 && std::ranges::all_of(readers_.at(slot), is_inside));
  });
}

}  // namespace ebb::detail::onnx
