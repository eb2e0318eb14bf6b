#pragma once

#include <ebb/tensor/capture/plan.hpp>
#include <list>
#include <unordered_map>

namespace ebb::detail::planning {

uint64_t hash_of(std::span<const int64_t> words);

/// The plans that were used most recently, up to a total length.
class PlanCache {
 public:
  /// The plan that admits closed work, or null.
  std::shared_ptr<Plan> find(const HeldWork& work);
  /// One for work that has none. It is not compiled yet.
  std::shared_ptr<Plan> add(const HeldWork& work);

 private:
  struct Entry {
    uint64_t hash;
    size_t length;  // that it counts as
    std::shared_ptr<Plan> plan;
  };

  std::list<Entry> plans_;  // the latest used first
  std::unordered_multimap<uint64_t, std::list<Entry>::iterator> by_hash_;
  size_t length_ = 0;
};

}  // namespace ebb::detail::planning
