#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/fork.hpp>
#include <ebb/tensor/core/observer.hpp>

namespace ebb::detail {
namespace {

constinit std::atomic<int> fork_count = 0;

/// Under fork_safe_mutex<Observer>(). The child of a fork starts anew, since a holder's thread may be gone.
std::vector<std::weak_ptr<Observer>>& holders() {
  static auto* const all = [] {
    pthread_atfork(nullptr, nullptr, [] {
      holders().clear();
      ++fork_count;
    });
    return new std::vector<std::weak_ptr<Observer>>;  // never destroyed: static destructors may still use tensors
  }();
  return *all;
}

}  // namespace

void enlist(const std::shared_ptr<Observer>& holder) {
  if (holder->enlisted_after_forks_ == fork_count) return;
  std::vector<std::weak_ptr<Observer>>& all = holders();
  const std::scoped_lock lock(fork_safe_mutex<Observer>());
  if (all.size() == all.capacity()) std::erase_if(all, [](const auto& other) { return other.expired(); });
  all.push_back(holder);
  holder->enlisted_after_forks_ = fork_count;
}

void release_held_kernels(Storage& storage, Access access, const Observer* except) {
  const std::vector<std::weak_ptr<Observer>> all = [&listed = holders()] {
    const std::scoped_lock lock(fork_safe_mutex<Observer>());
    return listed;
  }();
  for (const std::weak_ptr<Observer>& listed : all) {
    const std::shared_ptr<Observer> holder = listed.lock();
    const bool may_hold = holder && (access == Access::write || holder.get() == storage.holds().writer);
    if (may_hold && holder.get() != except) holder->release_for(storage, access);
  }
}

void settle_slowly(Storage& storage, Access access) {
  if (observer != nullptr && storage.holds().delay(access)) observer->release_for(storage, access);
  if (storage.holds().delay(access)) release_held_kernels(storage, access);
  check(!storage.is_lost(), "Tensor", "an earlier error in a captured step has kept this tensor from being computed");
  storage.take_memory();
}

void refuse_while_frozen(std::string_view op, std::string_view advice) {
  check(observer == nullptr || !observer->is_frozen(), op,
        "not possible inside a frozen capture(), whose replays run no C++ code; ", advice);
}

}  // namespace ebb::detail
