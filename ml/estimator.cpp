#include <ebb/ml/estimator.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/files.hpp>
#include <ebb/tensor/io/safetensors_reader.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/ops/state_check.hpp>
#include <ebb/tensor/safetensors.hpp>

namespace ebb::ml {

using namespace detail;

namespace {

constexpr const char* kModelKey = "ebb.model";
constexpr const char* kVersionKey = "ebb.model_version";
constexpr const char* kVersion = "1";

/// What `letters` ask of a tensor. The first tensor with a letter decides its size.
Shape expected_shape(std::string_view letters, const Shape& found, std::map<char, int64_t>& sizes) {
  Shape shape;
  for (const char letter : letters) {
    const int64_t own = shape.size() < found.size() ? found[shape.size()] : 0;
    shape.push_back(sizes.try_emplace(letter, std::max<int64_t>(own, letter == 'z' ? 0 : 1)).first->second);
  }
  return shape;
}

bool holds(const Tensor& condition) { return all(condition).item<bool>(); }

}  // namespace

const Tensor& Estimator::fitted(const std::string& name) const {
  check(is_fitted(), name_, "the model is not fitted; call fit() or load() first");
  return state_.at(name);
}

StateDict Estimator::state_dict() const {
  fitted(fields_[0].name);
  return state_;
}

StateProblems Estimator::check_state_dict(const StateDict& state) const {
  StateCheck checker(state);
  std::map<char, int64_t> sizes;
  for (const auto& [name, letters, most, is_positive] : fields_) {
    if (!checker.expect(name, checker.has(name) ? expected_shape(letters, state.at(name).shape(), sizes) : Shape()))
      continue;
    const Tensor& values = state.at(name);
    const DType dtype = values.dtype();
    const bool has_right_dtype = most ? dtype == DType::i64 : dtype == DType::f32 || dtype == DType::f64;
    if (!has_right_dtype) {
      checker.report(name, join({"cannot be ", dtype}));
      continue;
    }
    const int least = letters.empty() ? 0 : -1;
    const Tensor is_in_range = most ? (values >= least) & (values <= *most) : isfinite(values);
    if (!holds(is_in_range) || (is_positive && !holds(values > 0))) {
      checker.report(name, "has a value out of its range");
    }
  }
  return checker.finish();
}

void Estimator::load_state_dict(const StateDict& state) {
  refuse_problems("load_state_dict", check_state_dict(state));
  StateDict copy;
  for (const auto& [name, tensor] : state) copy[name] = tensor.detach().to(Device::cpu).clone();
  adopt(std::move(copy));
}

void Estimator::save(const std::filesystem::path& path) const {
  save_safetensors(path, state_dict(), {.metadata = {{kModelKey, name_}, {kVersionKey, kVersion}}});
}

void Estimator::load(const std::filesystem::path& path, const LoadOptions& options) {
  SafetensorsReader file(join({name_, "::load"}), path, options);
  const std::string& context = file.context();
  std::map<std::string, std::string>& metadata = file.metadata();
  check(metadata.contains(kModelKey), context, "this is not a model of ebb::ml");
  check(metadata[kModelKey] == name_, context, "the file holds a ", metadata[kModelKey]);
  check(metadata[kVersionKey] == kVersion, context, "the format's version is ", metadata[kVersionKey],
        ", and this Ebb reads ", kVersion, "; use a newer one");
  StateDict state = file.read();
  refuse_problems(context, check_state_dict(state));
  adopt(std::move(state));
}

}  // namespace ebb::ml
