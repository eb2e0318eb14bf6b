#pragma once

#include <ebb/tensor/core/backend.hpp>
#include <set>

namespace ebb::detail::cuda {

/// One GPU, which must be usable. Making this sets nothing up there.
class CudaBackend : public Backend {
 public:
  explicit CudaBackend(int gpu) : gpu_(gpu) {}

  bool can_address(const void* pointer) override;
  Address allocate(int64_t bytes) override;
  Address allocate_again(int64_t bytes, Address wish) override;
  void deallocate(Address address, int64_t bytes) noexcept override;
  void read(void* destination, Address source, int64_t bytes) override;
  void synchronize() override;
  void wait_for_queue() noexcept override;

  bool supports(const Primitive& primitive, ArrayList inputs) const override;
  bool takes_halves(const Primitive& primitive) const override;
  Dims filter_order(int64_t rank) const override;
  void run(const Job& job, Workspace& workspace) override;

  void optimize(planning::Tape& tape) const override;
  bool has_graphs() const override { return true; }
  bool suits_graph(const planning::Tape& tape, const planning::Step& step) const override;
  std::unique_ptr<detail::Graph> record_graph(const std::function<void()>& queue_work) override;

 private:
  void transfer(Device from, Device to, const Array& source, const Array& result);
  void copy_from_peer(int from, const Array& source, const Array& result);
  /// A bad index on another GPU may have spoilt what came from there, so its error has to reach this one's reader.
  void synchronize_senders();

  int gpu_;
  std::set<int> senders_;  // guarded by the GPU's mutex
};

}  // namespace ebb::detail::cuda
