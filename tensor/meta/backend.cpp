// The device of tensors without values. It is also the smallest example of a backend.

#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail {
namespace {

[[noreturn]] void refuse_reading() { fail("meta", kMetaHasNoValues); }

class MetaBackend final : public Platform, public Backend {
 public:
  bool is_usable() override { return false; }
  Backend& backend(int /*index*/) override { return *this; }

  /// A buffer has an identity, by which aliases are told, and nothing else.
  Address allocate(int64_t /*bytes*/) override { return {new std::byte, 0}; }
  void deallocate(Address address, int64_t /*bytes*/) noexcept override {
    delete static_cast<std::byte*>(address.buffer);
  }

  void read(void* /*destination*/, Address /*source*/, int64_t /*bytes*/) override { refuse_reading(); }
  void synchronize() override {}

  bool supports(const Primitive& /*primitive*/, ArrayList /*inputs*/) const override { return true; }
  Dims filter_order(int64_t rank) const override { return row_major_order(rank); }

  void run(const Job& job, Workspace& /*workspace*/) override {
    const auto* transfer = std::get_if<Transfer>(&job.primitive);
    if (transfer != nullptr && transfer->from == Device::meta) refuse_reading();
  }
};

}  // namespace

Platform& meta_platform() {
  static auto* instance = new MetaBackend;  // never destroyed: static tensors may outlive any other object
  return *instance;
}

}  // namespace ebb::detail
