#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/state_check.hpp>

namespace ebb::detail {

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

void refuse_problems(std::string_view context, const StateProblems& problems) {
  std::string message;
  for (const std::string& problem : problems) append_item(message, {problem}, "; ");
  check(problems.empty(), context, message);
}

}  // namespace ebb::detail
