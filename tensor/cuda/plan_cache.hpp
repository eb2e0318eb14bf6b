#pragma once

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <map>
#include <vector>

namespace ebb::detail::cuda {

/// All that a library's choice depends on.
class PlanKey {
 public:
  template <class... Numbers>
  explicit PlanKey(Numbers... numbers) : words_{static_cast<int64_t>(numbers)...} {}

  /// Its geometry. It may be absent.
  void add(const Array* array) {
    words_.push_back(array != nullptr ? static_cast<int64_t>(array->dtype) : -1);
    if (array == nullptr) return;
    for (const IntList* list : {&array->shape, &array->strides})
      words_.insert(words_.end(), list->begin(), list->end());
  }

  bool operator<(const PlanKey& other) const { return words_ < other.words_; }

 private:
  std::vector<int64_t> words_;
};

/// The current GPU's Plan for `key`, which `make()` gives the first time. The reference lasts until the next call.
template <class Plan, class Make>
Plan& cached_plan(const PlanKey& key, const Make& make) {
  constexpr size_t kMaxPlans = 4096;  // for a program in which every call has new shapes
  using Plans = std::map<PlanKey, Plan>;
  static auto* all = new std::vector<Plans>(static_cast<size_t>(gpus().count));
  Plans& plans = all->at(static_cast<size_t>(context().gpu()));  // guarded by the GPU's mutex
  if (const auto known = plans.find(key); known != plans.end()) return known->second;
  // Choosing may wait for the GPU. The steps of a graph have run before, so only a full cache leads here.
  check(!context().is_recording(), "capture", "a library's plan has been dropped since the step last ran");
  if (plans.size() == kMaxPlans) {
    context().wait();  // a plan may own the code of its kernels
    plans.clear();
  }
  return plans.emplace(key, make()).first->second;
}

}  // namespace ebb::detail::cuda
