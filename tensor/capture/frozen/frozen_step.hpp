#pragma once

#include <ebb/tensor/capture.hpp>
#include <ebb/tensor/capture/frozen/frozen_plan.hpp>
#include <map>
#include <set>

namespace ebb::detail::planning {

/// A captured step whose replays skip the function. It has plans for each signature of the arguments.
class FrozenStep {
 public:
  /// Fills the results from a plan, or else by calling `step` once.
  void call(const std::type_info& argument_types, Bundle& arguments, Bundle& results, const std::function<void()>& step,
            CaptureStats& stats);
  std::string describe() const { return last_plan_ != nullptr ? last_plan_->describe() : ""; }

 private:
  using Signature = std::vector<int64_t>;

  FrozenPlan* find_plan();
  bool makes_room();
  void record(Bundle& arguments, Bundle& results, const std::function<void()>& step);
  void note_leftover(const Array& tensor);
  void share_gradient_pools(Recording& recording);

  Signature signature_;
  std::multimap<Signature, FrozenPlan> plans_;  // which differ in the gradients that they expect
  const FrozenPlan* last_plan_ = nullptr;
  size_t total_length_ = 0;
  int calls_until_search_ = 0;  // for obsolete plans, while there is no room
  std::set<Signature> with_leftovers_;
  std::map<const TensorImpl*, std::weak_ptr<ResultPool>> gradient_pools_;
  Arenas arenas_;
};

}  // namespace ebb::detail::planning
