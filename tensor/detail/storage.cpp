#include <ebb/tensor/detail/backend.hpp>
#include <ebb/tensor/detail/storage.hpp>

namespace ebb::detail {

Storage::Storage(Device device, int64_t bytes)
    : device_(device), bytes_(bytes), data_(backend(device).allocate(bytes)) {}

Storage::~Storage() {
  if (data_ != nullptr) backend(device_).deallocate(data_, bytes_);
}

}  // namespace ebb::detail
