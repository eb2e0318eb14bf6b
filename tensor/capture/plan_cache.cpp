#include <algorithm>
#include <bit>
#include <ebb/tensor/capture/plan_cache.hpp>

namespace ebb::detail::planning {
namespace {

/// In primitives, of which each takes one to four kilobytes.
constexpr size_t kMostTotalLength = 24576;

/// A plan that has left the processor's cache takes longer to fetch than small kernels gain. So only a few such are
/// kept.
size_t length_of(const HeldWork& work) {
  constexpr size_t kMostLightPlans = 24;
  constexpr size_t kLightBytesEach = 128 << 10;
  const size_t length = work.primitives().size() + 8;
  const bool is_light =
      !work.leaves_cpu() && static_cast<size_t>(work.touched_bytes()) <= kLightBytesEach * work.primitives().size();
  return is_light ? std::max(length, kMostTotalLength / kMostLightPlans) : length;
}

}  // namespace

uint64_t hash_of(std::span<const int64_t> words) {
  uint64_t hash = 0;
  for (const int64_t word : words) hash = std::rotl(hash, 5) * 5 + static_cast<uint64_t>(word);
  return hash;
}

std::shared_ptr<Plan> PlanCache::find(const HeldWork& work) {
  if (!plans_.empty() && plans_.front().plan->admit(work)) return plans_.front().plan;
  for (auto [next, end] = by_hash_.equal_range(hash_of(work.structure())); next != end; ++next) {
    if (!next->second->plan->admit(work)) continue;
    plans_.splice(plans_.begin(), plans_, next->second);
    return plans_.front().plan;
  }
  return nullptr;
}

std::shared_ptr<Plan> PlanCache::add(const HeldWork& work) {
  const Entry& added =
      plans_.emplace_front(Entry{hash_of(work.structure()), length_of(work), std::make_shared<Plan>(work)});
  by_hash_.emplace(added.hash, plans_.begin());
  for (length_ += added.length; length_ > kMostTotalLength; plans_.pop_back()) {
    const auto [begin, end] = by_hash_.equal_range(plans_.back().hash);
    by_hash_.erase(std::find_if(begin, end, [&](const auto& entry) { return &*entry.second == &plans_.back(); }));
    length_ -= plans_.back().length;
  }
  return added.plan;
}

}  // namespace ebb::detail::planning
