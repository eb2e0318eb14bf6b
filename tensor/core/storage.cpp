#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/fingerprint.hpp>
#include <ebb/tensor/core/prepared_weights.hpp>
#include <ebb/tensor/core/storage.hpp>
#include <ebb/tensor/core/write_log.hpp>
#include <thread>

namespace ebb::detail {

Storage::Storage(Device device, int64_t bytes, Allocation allocation)
    : device_(device, device.index()),
      bytes_(bytes),
      allocator_(&backend(device_)),
      address_(allocation == Allocation::now ? allocator_->allocate(bytes) : Address()),
      state_(allocation == Allocation::now ? State::ready : State::deferred),
      history_{WriteLog::newest()} {}

Storage::~Storage() {
  if (has_prepared_) forget_prepared(*this);
  if (owns_memory() && address_) allocator_->deallocate(address_, bytes_);
}

void Storage::take_memory(Address wish) {
  if (state_ == State::deferred) {
    const Address block = allocator_->allocate_again(bytes_, wish);
    if (State expected = State::deferred; state_.compare_exchange_strong(expected, State::arriving)) {
      address_ = block;
      state_.store(State::ready, std::memory_order_release);
    } else {
      allocator_->deallocate(block, bytes_);
    }
  }
  while (state_ == State::arriving) std::this_thread::yield();
}

void Storage::note_write() const {
  const Storage& own = root();
  own.version_.store(version() + 1, std::memory_order_relaxed);  // writers that race need only change it
  own.uses_until_reuse_.store(1, std::memory_order_relaxed);
  if (own.has_prepared_) own.has_prepared_ = outdate_prepared(own);
}

void Storage::expose() const {
  if (is_exposed()) return;
  if (root().was_saved_ && device_ == Device::cpu) root().fingerprint_at_exposure_ = root().whole_fingerprint();
  root().is_exposed_ = true;
  begin_generation();
  if (root().has_prepared_) forget_prepared(root());
}

void Storage::note_saved() const {
  constexpr int8_t kUsesOfABackwardPass = 16;  // a weight that is being trained is about to change
  root().was_saved_.store(true, std::memory_order_relaxed);
  root().uses_until_reuse_.store(kUsesOfABackwardPass, std::memory_order_relaxed);
}

bool Storage::note_reuse() {
  const int8_t left = uses_until_reuse_.load(std::memory_order_relaxed);
  if (left > 0) uses_until_reuse_.store(static_cast<int8_t>(left - 1), std::memory_order_relaxed);
  return left == 0;
}

uint64_t Storage::whole_fingerprint() const { return fingerprint({address_, DType::u8, {bytes_}, {1}}); }

}  // namespace ebb::detail
