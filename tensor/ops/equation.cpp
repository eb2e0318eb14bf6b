#include <algorithm>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/ops/equation.hpp>

namespace ebb::detail {
namespace {

constexpr std::string_view kOp = "einsum";
constexpr std::string_view kEllipsis = "...";

std::string name_of_label(int64_t label) { return label < 0 ? "..." : std::string(1, static_cast<char>(label)); }

/// The subscripts of one tensor.
class Labels {
 public:
  explicit Labels(std::string_view text) : letters_(text), ellipsis_(text.find(kEllipsis)) {
    if (has_ellipsis()) letters_.erase(ellipsis_, kEllipsis.size());
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    check(std::ranges::all_of(letters_, is_letter), kOp, "\"", text, "\" must be letters, with at most one \"...\"");
  }

  bool has_ellipsis() const { return ellipsis_ != std::string_view::npos; }
  int64_t letter_count() const { return std::ssize(letters_); }

  IntList labels(int64_t ellipsis_rank) const {
    IntList list;
    for (const char letter : letters_) list.push_back(letter);
    for (int64_t i = 1; has_ellipsis() && i <= ellipsis_rank; ++i) list.insert(static_cast<int64_t>(ellipsis_), -i);
    return list;
  }

 private:
  std::string letters_;
  size_t ellipsis_;
};

}  // namespace

Equation::Equation(std::string_view text, const Tensors& operands) {
  std::string bare(text);
  std::erase(bare, ' ');
  const size_t arrow = bare.find("->");
  std::string_view rest = std::string_view(bare).substr(0, arrow);
  const auto terms = std::ranges::count(rest, ',') + 1;
  check(terms == std::ssize(operands), kOp, "\"", text, "\" is for ", terms, " operands, got ", operands.size());

  int64_t ellipsis_rank = 0;
  for (const Tensor& operand : operands) {
    const std::string_view term = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(term.size() + 1, rest.size()));
    const Labels subscripts(term);
    const int64_t unnamed = operand.dim() - subscripts.letter_count();
    check(unnamed == 0 || (unnamed > 0 && subscripts.has_ellipsis()), kOp, "\"", term, "\" does not fit operand ",
          inputs.size(), " of shape ", operand.shape());
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    inputs.push_back(subscripts.labels(unnamed));
    measure(inputs.size() - 1, operand.shape());
  }
  if (arrow == std::string::npos) {
    infer_output(ellipsis_rank);
  } else {
    output = Labels(std::string_view(bare).substr(arrow + 2)).labels(ellipsis_rank);
    check_output();
  }
}

void Equation::measure(size_t operand, const Shape& shape) {
  const IntList& labels = inputs[operand];
  for (int64_t dim = 0; dim < labels.size(); ++dim) {
    const int64_t label = labels[dim];
    const int64_t first = std::ranges::find(labels, label) - labels.begin();
    check(shape[first] == shape[dim], kOp, "\"", name_of_label(label), "\" repeats in operand ", operand, " of shape ",
          shape, ", with the sizes ", shape[first], " and ", shape[dim]);
    int64_t& size = sizes_[slot(label)];
    if (uses_[slot(label)]++ == 0 || size == 1) size = shape[dim];
    check(shape[dim] == size || shape[dim] == 1, kOp, "\"", name_of_label(label), "\" has size ", shape[dim],
          " in operand ", operand, " of shape ", shape, ", and ", size, " in an earlier one");
  }
}

void Equation::infer_output(int64_t ellipsis_rank) {
  for (int64_t label = -ellipsis_rank; label <= 'z'; ++label) {
    if (label < 0 || uses_[slot(label)] == 1) output.push_back(label);
  }
}

void Equation::check_output() const {
  for (const int64_t label : output) {
    check(uses_[slot(label)] > 0, kOp, "the result's \"", name_of_label(label), "\" is in no operand");
    check(std::ranges::count(output, label) == 1, kOp, "\"", name_of_label(label), "\" repeats in the result");
  }
}

}  // namespace ebb::detail
