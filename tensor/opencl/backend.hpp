#pragma once

#include <ebb/tensor/opencl/context.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <mutex>

namespace ebb::detail::opencl {

/// One device.
class OpenclBackend final : public Backend {
 public:
  explicit OpenclBackend(const Properties& device) : device_(device) {}

  Address allocate(int64_t bytes) override;
  void deallocate(Address address, int64_t bytes) noexcept override;
  void read(void* destination, Address source, int64_t bytes) override;
  void synchronize() override;
  void wait_for_queue() noexcept override;

  DType widest_float() const override { return device_.widest_float(); }
  bool supports(const Primitive& primitive, ArrayList inputs) const override;
  bool takes_halves(const Primitive& primitive) const override;
  Dims filter_order(int64_t rank) const override;
  void run(const Job& job, Workspace& workspace) override;
  void optimize(planning::Tape& tape) const override;

  /// Calls `f` with the device's memory, unless the device is still unused.
  void if_in_use(const std::function<void(Memory&)>& f);

 private:
  /// Calls `f(context)` under the lock, and turns a bad status into an Error.
  template <class F>
  auto locked(const F& f);
  void transfer(const Transfer& move, const Array& source, const Array& result);

  const Properties& device_;
  std::recursive_mutex mutex_;
  std::unique_ptr<Context> context_;
};

}  // namespace ebb::detail::opencl
