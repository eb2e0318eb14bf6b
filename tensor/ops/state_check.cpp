#include <algorithm>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/ops/state_check.hpp>

namespace ebb::detail {
namespace {

constexpr const char* kKindKey = "kind";

/// Piece by piece, since tied weights are often a model's largest.
bool hold_same_values(const Tensor& first, const Tensor& second, DType dtype) {
  constexpr int64_t kPiece = 1 << 18;
  if (are_aliases(first, second)) return true;
  const NoGrad no_grad;
  if (first.numel() <= kPiece) {
    const Tensor a = first.to(dtype);
    const Tensor b = second.to(dtype).to(a.device());
    return all((a == b) | (isnan(a) & isnan(b))).item<bool>();
  }
  const int64_t dim = std::ranges::max_element(first.shape()) - first.shape().begin();
  const int64_t half = first.size(dim) / 2;
  return hold_same_values(first.slice(dim, 0, half), second.slice(dim, 0, half), dtype) &&
         hold_same_values(first.slice(dim, half), second.slice(dim, half), dtype);
}

}  // namespace

bool StateCheck::has(const std::string& name) const { return state_.contains(name) && state_.at(name).defined(); }

bool StateCheck::expect(const std::string& name, const Shape& shape, bool may_be_complex) {
  expected_.insert(name);
  if (!has(name)) {
    report(name, "is missing");
  } else if (state_.at(name).shape() != shape) {
    report(name, join({"has shape ", state_.at(name).shape(), " but should have ", shape}));
  } else if (is_complex(state_.at(name).dtype()) && !may_be_complex) {
    report(name, "is complex but should be real");
  } else {
    return true;
  }
  return false;
}

bool StateCheck::expect_number(const std::string& name, double low, double high) {
  if (!expect(name, {})) return false;
  const auto value = state_.at(name).item<double>();
  const bool fits = value >= low && value <= high;
  if (!fits)
    report(name,
           join({"is ", value, " but should be ", low == high ? join({low}) : join({"from ", low, " to ", high})}));
  return fits;
}

void StateCheck::expect_kind(std::string_view kind) {
  if (!has(kKindKey)) return;
  expected_.insert(kKindKey);
  const Tensor& letters = state_.at(kKindKey);
  if (letters.dtype() != DType::u8 || letters.numel() > kLongestKind) return report(kKindKey, "is not a name");
  const std::vector<uint8_t> bytes = letters.to_vector<uint8_t>();
  if (const std::string name(bytes.begin(), bytes.end()); name != kind)
    report(kKindKey, join({"is ", name, " but should be ", kind}));
}

void StateCheck::report(const std::string& name, const std::string& problem) {
  expected_.insert(name);
  problems_.push_back(name + " " + problem);
}

StateProblems StateCheck::finish() {
  for (const auto& [name, tensor] : state_) {
    if (!expected_.contains(name)) report(name, "is unexpected");
  }
  return problems_;
}

StateDict::value_type kind_entry(std::string_view kind) {
  return {kKindKey, tensor(std::vector<uint8_t>(kind.begin(), kind.end()))};
}

bool are_aliases(const Tensor& a, const Tensor& b) {
  return a.numel() > 0 && located(a).address == located(b).address && same_geometry(array(a), array(b));
}

StateDict with_aliases_filled(const StateDict& own, StateDict given) {
  const auto is_given = [&](const std::string& name) { return given.contains(name) && given.at(name).defined(); };
  std::multimap<Address, std::string> present;
  for (const auto& [name, target] : own) {
    if (is_given(name)) present.emplace(located(target).address, name);
  }
  for (const auto& [name, target] : own) {
    for (auto [next, end] = present.equal_range(located(target).address); next != end && !is_given(name); ++next) {
      if (are_aliases(own.at(next->second), target)) given.insert_or_assign(name, given.at(next->second));
    }
  }
  return given;
}

StateProblems conflicting_aliases(const StateDict& own, const StateDict& given) {
  StateProblems problems;
  std::multimap<Address, std::string> earlier;
  for (const auto& [name, target] : own) {
    const auto source = given.find(name);
    if (source == given.end() || !source->second.defined() || source->second.shape() != target.shape()) continue;
    const auto [begin, end] = earlier.equal_range(located(target).address);
    const auto twin = std::find_if(
        begin, end, [&](const auto& other) { return are_aliases(own.at(other.second), own.at(source->first)); });
    if (twin == end) {
      earlier.emplace(located(target).address, name);
    } else if (!hold_same_values(given.at(twin->second), source->second, target.dtype())) {
      problems.push_back(join({name, " differs from ", twin->second, ", but the two are tied"}));
    }
  }
  return problems;
}

void refuse_problems(std::string_view context, const StateProblems& problems) {
  std::string message;
  for (const std::string& problem : problems) append_item(message, {problem}, "; ");
  check(problems.empty(), context, message);
}

}  // namespace ebb::detail
