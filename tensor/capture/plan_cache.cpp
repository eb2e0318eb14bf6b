#include <algorithm>
#include <bit>
#include <ebb/tensor/capture/plan_cache.hpp>

namespace ebb::detail::planning {
namespace {

/// In primitives, of which each takes about a kilobyte.
constexpr size_t kMostTotalLength = 32768;

size_t length_of(const Plan& plan) { return plan.length() + 8; }

}  // namespace

uint64_t hash_of(std::span<const int64_t> words) {
  uint64_t hash = 0;
  for (const int64_t word : words) hash = std::rotl(hash, 5) * 5 + static_cast<uint64_t>(word);
  return hash;
}

std::shared_ptr<Plan> PlanCache::find(const HeldWork& work) {
  if (!plans_.empty() && plans_.front().plan->matches(work)) return plans_.front().plan;
  for (auto [next, end] = by_hash_.equal_range(hash_of(work.structure())); next != end; ++next) {
    if (!next->second->plan->matches(work)) continue;
    plans_.splice(plans_.begin(), plans_, next->second);
    return plans_.front().plan;
  }
  return nullptr;
}

std::shared_ptr<Plan> PlanCache::add(const HeldWork& work) {
  const Entry& added = plans_.emplace_front(Entry{hash_of(work.structure()), std::make_shared<Plan>(work)});
  by_hash_.emplace(added.hash, plans_.begin());
  for (length_ += length_of(*added.plan); length_ > kMostTotalLength; plans_.pop_back()) {
    const auto [begin, end] = by_hash_.equal_range(plans_.back().hash);
    by_hash_.erase(std::find_if(begin, end, [&](const auto& entry) { return &*entry.second == &plans_.back(); }));
    length_ -= length_of(*plans_.back().plan);
  }
  return added.plan;
}

}  // namespace ebb::detail::planning
