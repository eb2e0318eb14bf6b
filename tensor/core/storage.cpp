#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/fingerprint.hpp>
#include <ebb/tensor/core/storage.hpp>
#include <ebb/tensor/core/write_log.hpp>

namespace ebb::detail {

Storage::Storage(Device device, int64_t bytes)
    : device_(device, device.index()),
      bytes_(bytes),
      allocator_(&backend(device_)),
      address_(allocator_->allocate(bytes)),
      history_{WriteLog::newest()} {}

Storage::~Storage() {
  if (address_) allocator_->deallocate(address_, bytes_);
}

void Storage::expose() const {
  if (is_exposed()) return;
  if (root().was_saved_ && device_ == Device::cpu) root().fingerprint_at_exposure_ = root().whole_fingerprint();
  root().is_exposed_ = true;
}

uint64_t Storage::whole_fingerprint() const { return fingerprint({address_, DType::u8, {bytes_}, {1}}); }

}  // namespace ebb::detail
