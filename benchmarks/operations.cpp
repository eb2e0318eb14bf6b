// Times the rows of the operation table for peers/operations.py, and prints a line of JSON for each call.
//
//   operations UNIFORM.npy NAMES VARIANTS SECONDS

#include <malloc.h>

#include <ebb/ebb.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "benchmarks/measure.hpp"
#include "benchmarks/operation_cases.hpp"

using namespace ebb;
using test::Operation;

namespace {

struct Variant {
  std::string name;
  DType dtype;
  bool has_gradients = false;
};

double checksum_of(const Tensor& result) {
  const Tensor sample = result.flatten().slice(0, 0, {}, result.numel() > 10'000 ? 37 : 1);
  const Tensor sizes = abs(sample.to(DType::f64));
  return sum(where(sizes < 1e30, sizes, 0)).item<double>();
}

/// The memory that `call` needs beside its arguments.
double megabytes_of(const std::function<Tensors()>& call) {
  empty_cache();
  malloc_trim(0);
  benchmarks::reset_peak();
  const double before = benchmarks::peak_megabytes();
  const Tensors results = call();
  return benchmarks::peak_megabytes() - before;
}

/// Null if the operation has no such variant.
nlohmann::json measure(const Operation& operation, const Variant& variant, benchmarks::Values& values, double seconds) {
  Tensors arguments = values.arguments_for(operation, variant.dtype);
  Tensors variables;
  for (Tensor& argument : arguments) {
    if (variant.has_gradients && is_floating_point(argument.dtype()))
      variables.push_back(argument = variable(argument));
  }
  Tensor upstream;
  try {
    const Tensor result = operation(arguments);
    if (variant.has_gradients && !result.requires_grad()) return {};
    upstream = ones(result.shape(), {result.dtype()});
  } catch (const Error&) {
    return {};  // which counts as a failure if PyTorch has a result in f32
  }
  const auto call = [&] {
    const Tensor result = operation(arguments);
    return variant.has_gradients ? grad(result, variables, {.grad_outputs = {upstream}, .allow_unused = true})
                                 : Tensors{result};
  };
  double checksum = 0;
  for (const Tensor& result : call()) checksum += result.defined() ? checksum_of(result) : 0;
  double bytes = 0;
  for (const Tensor& argument : arguments)
    bytes += static_cast<double>(argument.numel() * element_size(argument.dtype()));
  return {{"checksum", checksum},
          {"arguments_mb", bytes / 1e6},
          {"mb", megabytes_of(call)},
          {"us", benchmarks::median(benchmarks::time_calls(seconds, call))}};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw Error("usage: operations UNIFORM.npy NAMES VARIANTS SECONDS");
  benchmarks::Values values(load_npy(argv[1]));
  const std::vector<Variant> variants{{"f32", DType::f32}, {"gradient", DType::f32, true},
                                      {"f16", DType::f16}, {"i32", DType::i32},
                                      {"u8", DType::u8},   {"bool", DType::boolean}};
  for (const Operation& operation : benchmarks::operation_cases(std::regex(argv[2]), values)) {
    nlohmann::json inputs;
    for (const test::Input& input : operation.inputs) {
      const std::vector<int64_t> shape(input.shape.begin(), input.shape.end());
      inputs.push_back({{"shape", shape}, {"kind", input.kind}, {"limit", input.limit}});
    }
    for (const Variant& variant : variants) {
      if (!std::regex_match(variant.name, std::regex(argv[3]))) continue;
      if (operation.dtypes == Operation::Dtypes::floats && !is_floating_point(variant.dtype)) continue;
      const nlohmann::json line{{"name", operation.name},
                                {"variant", variant.name},
                                {"inputs", inputs},
                                {"pytorch", operation.pytorch},
                                {"ebb", measure(operation, variant, values, std::stod(argv[4]))}};
      std::cout << line << '\n' << std::flush;
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
