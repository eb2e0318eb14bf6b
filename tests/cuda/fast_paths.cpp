#include "cuda/fast_paths.hpp"

namespace ebb::test {
namespace {

/// The results, and then the gradients. A captured step runs until it has been replayed.
Tensors run_on(Device device, const Function& f, const Tensors& inputs, bool captures) {
  Tensors own;
  Tensors variables;
  for (const Tensor& input : inputs) {
    own.push_back(device == kGpu ? twin_on_gpu(input) : input.detach().clone());
    if (input.requires_grad()) variables.push_back(own.back() = variable(own.back()));
  }
  Tensor upstream;
  const std::function<Tensors()> eager = [&] {
    Tensors results = f(own);
    if (variables.empty()) return results;
    const auto position = [&] { return arange(results[0].numel(), {DType::f64}); };
    if (!upstream.defined()) upstream = round(2 * sin(position() * position())).to(results[0].dtype()).to(device);
    for (const Tensor& gradient : grad(sum(results[0] * upstream.reshape(results[0].shape())), variables))
      results.push_back(gradient);
    return results;
  };
  const std::function<Tensors()> step = captures && device == kGpu ? capture(eager) : eager;
  Tensors results;
  for (int call = 0; call < (captures ? 4 : 1); ++call) results = step();
  for (Tensor& result : results) result = result.detach().to(Device::cpu);
  return results;
}

void expect_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].dtype(), expected[i].dtype()) << "tensor " << i;
    if (tolerance == 0 || !is_floating_point(expected[i].dtype())) {
      EXPECT_MATCHES(actual[i], expected[i]) << "tensor " << i;
      continue;
    }
    const Tensor wanted = expected[i].to(DType::f64);
    const Tensor largest = maximum(max(where(isfinite(wanted), abs(wanted), 0)), 1e-30);
    EXPECT_MATCHES(actual[i].to(DType::f64) / largest, wanted / largest, tolerance) << "tensor " << i;
  }
}

}  // namespace

cuda::FastPathStats counts_of(FastPath path, const std::function<void()>& action) {
  const cuda::FastPathStats before = cuda::fast_path_stats(path);
  action();
  const cuda::FastPathStats after = cuda::fast_path_stats(path);
  return {after.taken - before.taken, after.declined - before.declined};
}

void expect_path(FastPath path, const Function& f, const Tensors& inputs, const PathOptions& options) {
  testing::Message trace;
  for (const Tensor& input : inputs) trace << input.dtype() << input.shape() << ' ';
  SCOPED_TRACE(trace);
  const Tensors expected = run_on(Device::cpu, f, inputs, options.captures);
  const auto count_and_compare = [&](const char* way) {
    SCOPED_TRACE(way);
    return counts_of(path,
                     [&] { expect_close(run_on(kGpu, f, inputs, options.captures), expected, options.tolerance); });
  };
  const int64_t refused_graphs = cuda::fast_path_stats(FastPath::graphs).declined;
  const cuda::FastPathStats with = count_and_compare("with the path");
  EXPECT_EQ(cuda::fast_path_stats(FastPath::graphs).declined, refused_graphs) << "CUDA has refused to make a graph";
  EXPECT_GT(with.taken + (options.must_be_taken ? 0 : with.declined), 0);
  const Without without(path);
  const cuda::FastPathStats plain = count_and_compare("without the path");
  EXPECT_EQ(plain.taken + plain.declined, 0);
}

Tensors normal_variables(const std::vector<Shape>& shapes, DType dtype) {
  Tensors variables;
  for (const Shape& shape : shapes) variables.push_back(variable(randn(shape).to(dtype)));
  return variables;
}

}  // namespace ebb::test
