#include <cstring>
#include <ebb/nn/detail/loose_modules.hpp>
#include <ebb/nn/module.hpp>
#include <ebb/tensor/detail/fork.hpp>
#include <map>

namespace ebb::detail {
namespace {

struct Listing {
  nn::Module* module;
  bool is_on_stack;
};
using Listings = std::map<uintptr_t, Listing>;

Listings& listings() {
  static auto* all = new Listings;  // never destroyed: static modules may outlive any other object
  return *all;
}

uintptr_t address_of(const void* object) { return reinterpret_cast<uintptr_t>(object); }

/// A caller's frame lies a little above this one.
bool is_on_stack(const void* object) {
  constexpr uintptr_t kLargestStack = uintptr_t{8} << 20U;
  return address_of(object) - address_of(__builtin_frame_address(0)) < kLargestStack;
}

}  // namespace

void list_loose(nn::Module& module) {
  const std::scoped_lock lock(fork_safe_mutex<Listing>());
  listings()[address_of(&module)] = {&module, is_on_stack(&module)};
}

void unlist_loose(const nn::Module& module) {
  const std::scoped_lock lock(fork_safe_mutex<Listing>());
  listings().erase(address_of(&module));
}

std::vector<HeldModule> loose_modules_in(const nn::Module& holder, const void* end) {
  const auto* begin = static_cast<const std::byte*>(dynamic_cast<const void*>(&holder));
  const std::scoped_lock lock(fork_safe_mutex<Listing>());
  const Listings& all = listings();
  std::vector<HeldModule> held;
  for (auto next = all.lower_bound(address_of(begin)); next != all.end() && next->first < address_of(end); ++next) {
    if (next->second.module != &holder) held.push_back({next->second.module, true});
  }

  // A vector or a smart pointer holds the address of its first element. What was there before the holder, or is on the
  // stack, has only been lent to it.
  if (all.empty() || (all.size() == 1 && all.contains(address_of(&holder)))) return held;
  for (const std::byte* at = begin; at + sizeof(uintptr_t) <= end; at += sizeof(uintptr_t)) {
    if (address_of(at) - address_of(&holder) < sizeof(nn::Module) - sizeof(ModuleEnd)) continue;
    uintptr_t word = 0;
    std::memcpy(&word, at, sizeof(word));
    const auto found = all.find(word);
    if (found == all.end() || (word >= address_of(begin) && word < address_of(end))) continue;
    const auto& [module, is_lent] = found->second;
    if (!is_lent && birth_of(*module) > birth_of(holder)) held.push_back({module, false});
  }
  return held;
}

}  // namespace ebb::detail
