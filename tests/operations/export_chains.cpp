// Ebb's half of the fuzzer, tests/operations/fuzz_chains.py: seeded chains of the table's operations over random
// shapes, strides and dtypes, with every argument, result, gradient and refusal.

#include <ebb/ebb.hpp>
#include <iostream>

#include "operations/table.hpp"
#include "support/layouts.hpp"

using namespace ebb;
using namespace ebb::test;

namespace {

using Record = std::map<std::string, Tensor>;

constexpr int64_t kMaxElements = 4000;
constexpr std::array kDtypes{DType::f64,  DType::f64, DType::f64, DType::f32,     DType::f32, DType::f32, DType::f16,
                             DType::bf16, DType::i64, DType::i32, DType::boolean, DType::u8,  DType::i8};

Tensor bytes_of(const std::string& text) { return tensor(std::vector<uint8_t>(text.begin(), text.end())); }

class Chain {
 public:
  Chain(uint32_t seed, Record& record)
      : dice_(seed), prefix_(std::to_string(seed) + "/"), record_(record), dtype_(any_dtype()) {
    manual_seed(seed);
  }

  void run() {
    const int64_t length = dice_.between(1, 5);
    for (int attempt = 0; attempt < 50 && steps_ < length; ++attempt) {
      try_step(operations()[static_cast<size_t>(dice_.between(0, std::ssize(operations()) - 1))]);
    }
    if (steps_ == 0 || !current_.requires_grad()) return;
    const Tensor upstream = dice_.any_layout(randn_like(current_));
    current_.backward(upstream);
    record_[prefix_ + "upstream"] = upstream;
    for (const auto& [key, tensor] : variables_) {
      if (tensor.grad().defined()) record_[key + "_grad"] = tensor.grad();
    }
  }

 private:
  DType any_dtype() { return kDtypes.at(static_cast<size_t>(dice_.between(0, std::ssize(kDtypes) - 1))); }

  Shape any_shape() {
    Shape shape;
    for (int64_t rank = dice_.between(0, 4); rank > 0; --rank)
      shape.push_back(dice_.between(0, 9) == 0 ? dice_.between(0, 20) : dice_.between(1, 5));
    return shape;
  }

  /// One that broadcasts with the first operand, multiplies with it, or is as in the table.
  Shape shape_for(const Input& input, const Tensor& first, int64_t n) {
    Shape shape = input.shape;
    std::ranges::replace(shape, N, n);
    if (follows_table_) return shape;
    if (!first.defined()) return any_shape();
    shape = first.shape();
    if (shape.size() >= 2 && dice_.between(0, 3) == 0) std::swap(shape[-1], shape[-2]);
    if (dice_.coin()) return shape;
    for (int64_t& size : shape) size = dice_.coin() ? size : 1;
    if (!shape.empty() && dice_.coin()) shape.erase(0);
    return shape;
  }

  Tensor draw(const Input& input, const Shape& shape) {
    if (input.kind == Input::Kind::index) return dice_.any_layout(randint(0, input.limit, shape));
    if (input.kind == Input::Kind::mask) return dice_.any_layout(rand(shape) < 0.5);
    const DType dtype = dice_.between(0, 5) == 0 ? any_dtype() : dtype_;
    Tensor values = is_floating_point(dtype) ? randn(shape, {DType::f64}) : randint(-4, 5, shape);
    if (input.kind == Input::Kind::positive) values = abs(values) + 1;
    values = dice_.any_layout(values.to(dtype));
    if (values.dim() > 0 && dice_.between(0, 9) == 0) values = values.slice(0, 0, 1).expand(shape);
    return is_floating_point(dtype) ? variable(values) : values;
  }

  void try_step(const Operation& operation) {
    if (steps_ > 0 && operation.inputs[0].kind >= Input::Kind::index) return;
    follows_table_ = dice_.between(0, 2) == 0;
    const int64_t n = dice_.between(0, 9);
    Tensors arguments;
    for (const Input& input : operation.inputs) {
      const bool continues = arguments.empty() && steps_ > 0;
      arguments.push_back(continues ? current_
                                    : draw(input, shape_for(input, arguments.empty() ? Tensor() : arguments[0], n)));
    }
    Tensor result;
    try {
      result = operation(arguments);
    } catch (const Error& error) {
      return record_refusal(operation, arguments, error.what());
    }
    if (result.numel() > kMaxElements) return;

    const std::string key = prefix_ + std::to_string(steps_) + "/";
    record_[key + "expression"] = bytes_of(operation.pytorch);
    for (size_t i = steps_ > 0 ? 1 : 0; i < arguments.size(); ++i) {
      const std::string name = key + static_cast<char>('a' + i);
      record_[name] = arguments[i];
      if (arguments[i].requires_grad()) variables_[name] = arguments[i];
    }
    record_[key + "y"] = current_ = result;
    ++steps_;
  }

  void record_refusal(const Operation& operation, const Tensors& arguments, const std::string& message) {
    const std::string key = prefix_ + "refused/" + std::to_string(refusals_++) + "/";
    record_[key + "call"] = bytes_of(operation.pytorch);
    record_[key + "message"] = bytes_of(message);
    for (size_t i = 0; i < arguments.size(); ++i) record_[key + static_cast<char>('a' + i)] = arguments[i];
  }

  Dice dice_;
  std::string prefix_;
  Record& record_;
  DType dtype_;
  Record variables_;
  Tensor current_;
  int64_t steps_ = 0;
  int64_t refusals_ = 0;
  bool follows_table_ = false;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw Error("usage: export_chains FIRST_SEED COUNT OUTPUT.safetensors");
  const auto first = static_cast<uint32_t>(std::stoul(argv[1]));
  Record record;
  for (uint32_t seed = first; seed < first + std::stoul(argv[2]); ++seed) Chain(seed, record).run();
  save_safetensors(argv[3], record);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
