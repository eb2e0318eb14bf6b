#include <ebb/nn/distributed.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/flat_views.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/ops/process_streams.hpp>
#include <map>
#include <utility>

namespace ebb::distributed {

using namespace detail;

namespace {

/// Models that differ would wait for each other for good.
void check_alike(const nn::Module& model, const World& world) {
  std::string layout;
  for (const auto& [name, values] : model.state_dict())
    layout += join({name, values.dtype(), values.shape(), info(values.device().kind()).name});
  for (const Tensor& parameter : model.parameters()) layout += parameter.requires_grad() ? '+' : '-';
  const auto own = static_cast<int64_t>(std::hash<std::string>()(layout));
  const Tensor first = tensor(own);
  world.broadcast(first);
  const Tensor others = (first != own).to(DType::i64);
  world.all_reduce(others);
  check(others.item<int64_t>() == 0, "DataParallel",
        "the processes' models differ in their names, shapes, dtypes, devices or frozen parameters");
}

/// Whether any process has a gradient, from the count of those that do. A frozen step keeps that answer, so its replays
/// check it.
bool is_used(const Tensor& users) {
  const bool was_used = [&] {
    const ObserverScope unobserved(nullptr);
    return users.item<double>() > 0;
  }();
  require((users > 0) == was_used, "average_gradients",
          "other processes have begun or ceased to use a parameter that this frozen step leaves out; pass {.frozen = "
          "false} to capture()");
  return was_used;
}

}  // namespace

DataParallel::DataParallel(const nn::Module& model, World world, const DataParallelOptions& options)
    : parameters_(model.parameters()), world_(std::move(world)), options_(options) {
  check(options.bucket_bytes > 0, "DataParallel", "bucket_bytes must be positive, got ", options.bucket_bytes);
  check_alike(model, world_);
  for (const auto& [name, values] : model.state_dict()) world_.broadcast(values);
  if (world_.size() == 1) return;
  if (options.broadcast_buffers) buffers_ = buffers_in_place(model);
  streams_ = ProcessStreams::join(world_.rank(), world_.size());
  streams_->exchange([&](const Tensor& states) { world_.all_reduce(states); });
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
  share_buffers();
  streams_->exchange([&](const Tensor& states) { world_.all_reduce(states); });
}

/// After the gradients, the message has a 1 for each that is there, and then the weight. So their sums arrive with it.
void DataParallel::average(const Tensors& bucket, const Operand& samples) const {
  const int64_t length = total_numel(bucket);
  const Tensor message = empty({length + std::ssize(bucket) + 1}, {widened(bucket[0].dtype()), bucket[0].device()});
  const Tensors places = views_like(message, bucket);
  const Tensor users = message.slice(0, length, -1).fill_(1);
  for (size_t i = 0; i < bucket.size(); ++i) {
    if (bucket[i].grad().defined()) {
      places[i].copy_(bucket[i].grad());
    } else {
      places[i].fill_(0);
      users[static_cast<int64_t>(i)] = 0;
    }
  }
  samples.tensor().defined() ? message[-1].copy_(samples.tensor()) : message[-1].fill_(samples.number());
  message.slice(0, 0, length) *= message[-1];
  world_.all_reduce(message);
  for (size_t i = 0; i < bucket.size(); ++i) {
    if (bucket[i].grad().defined() || is_used(users[static_cast<int64_t>(i)]))
      bucket[i].set_grad((places[i] / message[-1]).to(bucket[i].dtype()));
  }
}

/// Those of one dtype and device travel together.
void DataParallel::share_buffers() const {
  std::map<std::pair<DType, Device>, Tensors> kinds;
  for (const Tensor* buffer : buffers_) {
    if (buffer->defined()) kinds[{buffer->dtype(), buffer->device()}].push_back(*buffer);
  }
  for (const auto& [kind, buffers] : kinds) {
    const Tensor message = empty({total_numel(buffers)}, {kind.first, kind.second});
    const Tensors places = views_like(message, buffers);
    for (size_t i = 0; i < buffers.size(); ++i) places[i].copy_(buffers[i]);
    world_.broadcast(message);
    if (world_.rank() == 0) continue;
    for (size_t i = 0; i < buffers.size(); ++i) buffers[i].copy_(places[i]);
  }
}

}  // namespace ebb::distributed
