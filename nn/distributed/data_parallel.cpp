#include <ebb/nn/distributed.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/element.hpp>
#include <ebb/tensor/detail/flat_views.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <utility>

namespace ebb::distributed {

using namespace detail;

namespace {

/// Models that differ would wait for each other for good.
void check_alike(const nn::Module& model, const World& world) {
  std::string layout;
  for (const auto& [name, values] : model.state_dict())
    layout += join({name, values.dtype(), values.shape(), values.device()});
  for (const Tensor& parameter : model.parameters()) layout += parameter.requires_grad() ? '+' : '-';
  const auto own = static_cast<int64_t>(std::hash<std::string>()(layout));
  const Tensor first = tensor(own);
  world.broadcast(first);
  const Tensor others = (first != own).to(DType::i64);
  world.all_reduce(others);
  check(others.item<int64_t>() == 0, "DataParallel",
        "the processes' models differ in their names, shapes, dtypes, devices or frozen parameters");
}

}  // namespace

DataParallel::DataParallel(const nn::Module& model, World world, const DataParallelOptions& options)
    : parameters_(model.parameters()), world_(std::move(world)), options_(options) {
  check(options.bucket_bytes > 0, "DataParallel", "bucket_bytes must be positive, got ", options.bucket_bytes);
  check_alike(model, world_);
  for (const auto& [name, values] : model.state_dict()) world_.broadcast(values);
}

void DataParallel::average_gradients(const Operand& samples) const {
  if (const Tensor& count = samples.tensor(); count.defined())
    check(count.dim() == 0, "average_gradients", "samples must have no dimensions, got shape ", count.shape());
  check(samples.number().real() >= 0, "average_gradients", "samples cannot be negative, got ", samples.number().real());
  if (world_.size() == 1) return;
  const NoGrad no_grad;
  Tensors bucket;
  int64_t bytes = 0;
  for (const Tensor& parameter : parameters_) {
    if (!parameter.requires_grad()) continue;
    const bool fits = bucket.empty() || (bytes < options_.bucket_bytes && parameter.dtype() == bucket[0].dtype() &&
                                         parameter.device() == bucket[0].device());
    if (!fits) {
      average(std::exchange(bucket, {}), samples);
      bytes = 0;
    }
    bucket.push_back(parameter);
    bytes += parameter.numel() * element_size(parameter.dtype());
  }
  if (!bucket.empty()) average(bucket, samples);
}

/// The message ends with the weight, so that the sum of the weights arrives with it.
void DataParallel::average(const Tensors& bucket, const Operand& samples) const {
  int64_t length = 1;
  for (const Tensor& parameter : bucket) length += parameter.numel();
  const Tensor message = empty({length}, {widened(bucket[0].dtype()), bucket[0].device()});
  const Tensors places = views_like(message, bucket);
  for (size_t i = 0; i < bucket.size(); ++i)
    bucket[i].grad().defined() ? places[i].copy_(bucket[i].grad()) : places[i].fill_(0);
  samples.tensor().defined() ? message[-1].copy_(samples.tensor()) : message[-1].fill_(samples.number());
  message.slice(0, 0, -1) *= message[-1];
  world_.all_reduce(message);
  for (size_t i = 0; i < bucket.size(); ++i) bucket[i].set_grad((places[i] / message[-1]).to(bucket[i].dtype()));
}

}  // namespace ebb::distributed
