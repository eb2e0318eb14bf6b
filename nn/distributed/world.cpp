#include <ebb/nn/distributed.hpp>
#include <ebb/nn/distributed/mpi_transport.hpp>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/ops/process_streams.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <tuple>

namespace ebb::detail {
namespace {

/// Null if the program does not link ebb::nccl.
constinit ConnectGpus connect_gpus = nullptr;
constinit Device::Kind kind_of_gpus = Device::Kind::cpu;

}  // namespace

void install_gpu_transport(Device::Kind kind, ConnectGpus connect) {
  kind_of_gpus = kind;
  connect_gpus = connect;
}

/// A World's transports. The one between GPUs is set up for the first tensor on a GPU, and ends before MPI does.
class Transports {
 public:
  Transports() = default;
  /// Ending NCCL would wait for processes that are not ending it.
  ~Transports() {
    if (!host_.leave()) std::ignore = gpus_.release();
  }
  Transports(const Transports&) = delete;
  Transports& operator=(const Transports&) = delete;

  MpiTransport& host() { return host_; }

  /// Where a transport can reach a tensor from `device`. Each process joins the others with one GPU, the first that
  /// comes.
  Device staging_device(Device device) {
    if (connect_gpus == nullptr || device.kind() != kind_of_gpus) return Device::cpu;
    if (!gpu_) gpu_ = device;
    return *gpu_;
  }

  Transport& on(Device device) {
    if (device == Device::cpu) return host_;
    if (!gpus_) gpus_ = connect_gpus(host_, host_.rank(), host_.size(), device);
    return *gpus_;
  }

 private:
  MpiTransport host_;
  std::optional<Device> gpu_;
  std::unique_ptr<Transport> gpus_;
};

namespace {

/// Has `send` work on `tensor`, or on a contiguous copy of it that a transport can reach. The processes must agree on
/// `setting` too.
void exchange(std::string_view op, int setting, const std::shared_ptr<Transports>& transports, const Tensor& tensor,
              const std::function<void(Transport&, const Array&)>& send) {
  check(!is_recorded({tensor}), op, "cannot write in place to a tensor that requires a gradient; detach() it");
  if (transports->host().size() == 1) return;
  const Device device = transports->staging_device(tensor.device());
  const size_t hash =
      std::hash<std::string>()(join({op, setting, info(device.kind()).name, tensor.dtype(), " ", tensor.numel()}));
  const auto run = [=](const Operands& operands) {
    transports->host().agree(op, static_cast<int64_t>(hash >> 1U));
    if (operands[HostCode::result].numel() > 0) send(transports->on(device), operands[HostCode::result]);
  };
  const Tensor staged = tensor.contiguous().to(device);
  dispatch(HostCode{.name = op, .run = run, .is_collective = true}, {}, {staged}, Write::in_place);
  if (!same_tensor(staged, tensor)) tensor.copy_(staged);
}

}  // namespace
}  // namespace ebb::detail

namespace ebb::distributed {

using namespace detail;

World::World() {
  static std::weak_ptr<Transports> shared;  // or the first World would end MPI under a second
  transports_ = shared.lock();
  if (!transports_) shared = transports_ = std::make_shared<Transports>();
}

int World::rank() const { return transports_->host().rank(); }
int World::local_rank() const { return transports_->host().local_rank(); }
int World::size() const { return transports_->host().size(); }

void World::all_reduce(const Tensor& tensor, ReduceOp op) const {
  const DType dtype = tensor.dtype();
  check(dtype == DType::i32 || dtype == DType::i64 || dtype == DType::f32 || dtype == DType::f64, "all_reduce",
        "expected i32, i64, f32 or f64, got ", dtype);
  check(op != ReduceOp::avg || is_floating_point(dtype), "all_reduce", "avg needs f32 or f64, got ", dtype);
  using enum Combination;
  const Combination how = std::array{sum, sum, product, min, max}.at(static_cast<size_t>(op));
  exchange("all_reduce", static_cast<int>(op), transports_, tensor,
           [how](Transport& transport, const Array& values) { transport.all_reduce(values, how); });
  if (op == ReduceOp::avg) tensor /= size();
}

Tensor World::all_gather(const Tensor& tensor) const {
  if (is_complex(tensor.dtype())) return complex(all_gather(real(tensor)), all_gather(imag(tensor)));
  check(tensor.numel() * element_size(tensor.dtype()) <= INT32_MAX, "all_gather", "a tensor of shape ", tensor.shape(),
        " has more than 2 GB; gather it in pieces");
  Shape shape = tensor.shape();
  shape.insert(0, size());
  Tensor all = zeros(shape, {tensor.dtype(), tensor.device()});
  all[rank()] = tensor.detach();
  exchange("all_gather", 0, transports_, all, &Transport::all_gather);
  return all;
}

void World::broadcast(const Tensor& tensor, int root) const {
  check(root >= 0 && root < size(), "broadcast", "there is no process ", root, " among ", size());
  for (const Tensor& part : is_complex(tensor.dtype()) ? Tensors{real(tensor), imag(tensor)} : Tensors{tensor}) {
    exchange("broadcast", root, transports_, part,
             [root](Transport& transport, const Array& values) { transport.broadcast(values, root); });
  }
}

void World::barrier() const {
  exchange("barrier", 0, transports_, empty({0}), {});
  if (const std::shared_ptr<ProcessStreams> streams = ProcessStreams::current())
    streams->exchange([&](const Tensor& states) { all_reduce(states); });
}

}  // namespace ebb::distributed
