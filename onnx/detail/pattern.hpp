#pragma once

#include <ebb/onnx/detail/program.hpp>
#include <unordered_map>

namespace ebb::detail::onnx {

/// A tree of nodes, written as in "Add?(Mul(x,Sigmoid(x)),1.5)".
///
/// A letter stands for any value, and for the same wherever it occurs. A number stands for a constant. With "?", the
/// node may be missing, and its first operand then takes its place. Add and Mul match either way round.
struct Pattern {
  explicit Pattern(std::string_view text) { parse(text); }

  std::string op{};
  bool is_optional = false;
  std::vector<Pattern> operands{};
  char letter = 0;
  double number = 0;

 private:
  Pattern() = default;
  void parse(std::string_view& text);
};

struct Match {
  /// kAbsent if the letter was not met.
  Slot operator[](char letter) const { return slots[letter - 'a']; }

  std::array<Slot, 26> slots{};
  /// The positions of its nodes in the graph. Some may be listed twice.
  std::vector<size_t> nodes{};
};

/// Finds patterns in one graph. No other node may read a value from within a match.
class Matcher {
 public:
  Matcher(const Graph& graph, const Program& program);

  using Accept = std::function<bool(const Match&)>;
  /// The first match that ends in this node, and that `accept` takes.
  std::optional<Match> find(const Pattern& pattern, size_t last, const Accept& accept) const;
  /// Its nodes are in no further match.
  void take(const Match& match);

 private:
  using Rest = std::function<bool()>;

  bool match(const Pattern& pattern, Slot slot, Match& found, const Rest& rest) const;
  bool match_node(const Pattern& pattern, Slot slot, Match& found, const Rest& rest) const;
  bool match_operands(const Pattern& pattern, const Slots& slots, size_t from, Match& found, const Rest& rest) const;
  bool is_closed(const Match& match, size_t last) const;

  const Graph& graph_;
  const Program& program_;
  std::unordered_map<Slot, size_t> writers_;
  std::unordered_map<Slot, std::vector<size_t>> readers_;
};

}  // namespace ebb::detail::onnx
