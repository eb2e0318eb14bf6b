#include <algorithm>
#include <bit>
#include <ebb/tensor/core/block_cache.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/error.hpp>
#include <utility>

namespace ebb::detail {
namespace {

/// Eight classes to each power of two, and from 1 GiB on steps of 128 MiB.
int64_t size_class(int64_t bytes) {
  const auto eighth = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return round_up(bytes, std::clamp<int64_t>(eighth, 512, int64_t{128} << 20));
}

}  // namespace

Address BlockCache::allocate(int64_t bytes, Address wish) {
  bytes = std::max<int64_t>(bytes, 1);
  if (!is_caching()) {
    empty_cache();
  } else if (bytes < largest_block()) {
    bytes = std::min(size_class(bytes), largest_block());
  }
  Address address;
  if (const auto list = free_lists_.find(bytes); list != free_lists_.end() && list->second) {
    Address* link = &list->second;
    while (wish && *link && *link != wish) link = &blocks_.at(*link).next_free;
    if (!*link) link = &list->second;
    address = std::exchange(*link, blocks_.at(*link).next_free);
  } else {
    address = new_block(bytes);
  }
  stats_.allocated_bytes += bytes;
  stats_.peak_allocated_bytes = std::max(stats_.peak_allocated_bytes, stats_.allocated_bytes);
  return address;
}

Address BlockCache::new_block(int64_t bytes) {
  Address address;
  try {
    address = from_driver(bytes);
  } catch (const OutOfMemoryError&) {
    empty_cache();
    ++stats_.retries;
    address = from_driver(bytes);
  }
  blocks_.emplace(address, Block{bytes});
  free_lists_.try_emplace(bytes);  // now, so that deallocate() cannot fail
  ++stats_.device_allocations;
  stats_.reserved_bytes += bytes;
  stats_.peak_reserved_bytes = std::max(stats_.peak_reserved_bytes, stats_.reserved_bytes);
  return address;
}

void BlockCache::deallocate(Address address) noexcept {
  Block& block = blocks_.find(address)->second;
  block.next_free = std::exchange(free_lists_.find(block.bytes)->second, address);
  stats_.allocated_bytes -= block.bytes;
}

void BlockCache::empty_cache() {
  if (stats_.reserved_bytes == stats_.allocated_bytes) return;
  wait_for_queue();
  for (auto& [bytes, first] : free_lists_) {
    while (first) {
      to_driver(first);
      first = blocks_.extract(first).mapped().next_free;
      stats_.reserved_bytes -= bytes;
    }
  }
}

void BlockCache::reset_peaks() {
  stats_.peak_allocated_bytes = stats_.allocated_bytes;
  stats_.peak_reserved_bytes = stats_.reserved_bytes;
}

}  // namespace ebb::detail
