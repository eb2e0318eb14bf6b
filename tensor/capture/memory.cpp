#include <ebb/tensor/capture/memory.hpp>

namespace ebb::detail::planning {
namespace {

int64_t room_for(int64_t bytes) { return round_up(std::max<int64_t>(bytes, 1), 256); }

}  // namespace

void Block::reserve(int64_t bytes) {
  if (bytes <= this->bytes()) return;
  // Lengths that keep growing should not move it each time.
  const int64_t before = this->bytes();
  bytes = std::max(bytes, before + before / 4);
  storage_.reset();
  // The cache would keep the old block for good, and the blocks that this one replaces.
  if (bytes >= kBytesWorthFreeing) platform(device_.kind()).empty_cache();
  storage_ = std::make_unique<Storage>(device_, bytes);
}

Address Scratch::allocate(int64_t bytes) {
  const int64_t end = used_ + room_for(bytes);
  const bool fits = end <= block_.bytes();
  if (!fits && is_sealed_) throw OutOfMemoryError("capture: a step needs more workspace than it did before");
  const Address address = fits ? block_.address() + used_ : backend(block_.device()).allocate(bytes);
  used_ = end;
  needed_ = std::max(needed_, end);
  return address;
}

void Scratch::deallocate(Address address, int64_t bytes) noexcept {
  if (used_ > block_.bytes()) backend(block_.device()).deallocate(address, bytes);
  used_ -= room_for(bytes);
}

}  // namespace ebb::detail::planning
