// A backend that has the least that Ebb may count on: memory that only it can address, as OpenCL's, no fused kernel, no
// passes and no graphs. The table of operations runs on it. It stands in CUDA's place, and borrows the CPU's kernels.

#include <gtest/gtest.h>

#include <cstring>
#include <ebb/ebb.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <map>

namespace ebb::detail {
namespace {

Backend& host() { return backend(Device::cpu); }

struct OpaqueBuffer {
  Address memory;
};

/// Any other code that takes an offset for a pointer crashes, since offsets start at 0.
Address on_host(Address address) {
  return address.buffer != nullptr ? static_cast<OpaqueBuffer*>(address.buffer)->memory + address.offset : address;
}

class HostArrays {
 public:
  explicit HostArrays(ArrayList given) : arrays_(given.size()), list_(given.size()) {
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i] == nullptr) continue;
      list_[i] = &(arrays_[i] = *given[i]);
      arrays_[i].address = on_host(given[i]->address);
    }
  }

  ArrayList list() const { return std::span<const Array* const>(list_); }

 private:
  std::vector<Array> arrays_;
  std::vector<const Array*> list_;
};

class OpaqueBackend final : public Platform, public Backend {
 public:
  bool is_usable() override { return true; }
  Backend& backend(int /*index*/) override { return *this; }

  Address allocate(int64_t bytes) override { return {new OpaqueBuffer{host().allocate(bytes)}, 0}; }
  void deallocate(Address address, int64_t bytes) noexcept override {
    host().deallocate(on_host(address), bytes);
    delete static_cast<OpaqueBuffer*>(address.buffer);
  }
  void read(void* destination, Address source, int64_t bytes) override {
    host().read(destination, on_host(source), bytes);
  }
  void synchronize() override {}

  bool supports(const Primitive& primitive, ArrayList /*inputs*/) const override {
    return window_of(primitive) != nullptr && window_of(primitive)->rank == 2;
  }
  Dims filter_order(int64_t rank) const override { return host().filter_order(rank); }

  void run(const Job& job, Workspace& /*workspace*/) override {
    const Primitive& primitive = job.primitive;
    EXPECT_FALSE(std::holds_alternative<Norm>(primitive) || std::holds_alternative<Recurrent>(primitive) ||
                 std::holds_alternative<Attention>(primitive) || std::holds_alternative<Chain>(primitive) ||
                 job.epilogue != nullptr)
        << name_of(primitive) << " came to a backend that lacks it";
    const HostArrays inputs(job.operands.inputs);
    const HostArrays outputs(job.operands.outputs);
    const Operands operands{inputs.list(), outputs.list()};
    if (std::holds_alternative<Transfer>(primitive)) {
      const Array& source = operands[Transfer::source];
      return host().read(operands[Transfer::result].data(), source.address,
                         source.numel() * element_size(source.dtype));
    }
    Workspace workspace(host());
    host().run({primitive, operands}, workspace);
  }
};

[[gnu::constructor(101)]] void install() {
  static auto* platform = new OpaqueBackend;
  register_platform(Device::Kind::cuda, *platform);
}

TEST(OpaqueBackend, IsTheDefaultDevice) { EXPECT_NE(default_device(), Device::cpu); }

}  // namespace
}  // namespace ebb::detail
