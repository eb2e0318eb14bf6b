#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ebb/nn/detail/loose_modules.hpp>
#include <ebb/tensor/core/fork.hpp>
#include <map>

// AddressSanitizer moves local variables to a "fake stack". These are null in a program without it.
extern "C" [[gnu::weak]] void* __asan_get_current_fake_stack();
extern "C" [[gnu::weak]] void* __asan_addr_is_in_fake_stack(void* fake_stack, void* address, void** begin, void** end);

namespace ebb::detail {
namespace {

struct Listing {
  nn::Module* module;
  uint64_t birth;
  uintptr_t end;
  /// On the stack, or managed. A pointer to it only borrows it.
  bool is_independent;
};
using Listings = std::map<uintptr_t, Listing>;

constexpr uintptr_t kWord = sizeof(uintptr_t);

Listings& listings() {
  static auto* all = new Listings;  // never destroyed: static modules may outlive any other object
  return *all;
}

uintptr_t address_of(const void* object) { return reinterpret_cast<uintptr_t>(object); }

/// A caller's frame lies a little above this one.
bool is_on_stack(void* object) {
  if (__asan_get_current_fake_stack != nullptr &&
      __asan_addr_is_in_fake_stack(__asan_get_current_fake_stack(), object, nullptr, nullptr) != nullptr) {
    return true;
  }
  constexpr uintptr_t kLargestStack = uintptr_t{8} << 20U;
  return address_of(object) - address_of(__builtin_frame_address(0)) < kLargestStack;
}

/// The first words between two addresses, or none if that is no memory of this process.
std::vector<uintptr_t> words_between(uintptr_t begin, uintptr_t end) {
  constexpr uintptr_t kMostWords = 1024;
  std::vector<uintptr_t> words(std::min((end - begin) / kWord, kMostWords));
  const iovec to{words.data(), words.size() * kWord};
  const iovec from{reinterpret_cast<void*>(begin), to.iov_len};  // NOLINT(performance-no-int-to-ptr)
  if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) != static_cast<ssize_t>(to.iov_len)) words.clear();
  return words;
}

}  // namespace

struct ModuleMemory {
  /// What follows the base class in a module's whole object.
  static std::vector<uintptr_t> members_of(const nn::Module& module) {
    const auto* begin = reinterpret_cast<const std::byte*>(&module) + sizeof(nn::Module) - sizeof(ModuleEnd);
    std::vector<uintptr_t> words((end_of(module) - address_of(begin)) / kWord);
    if (!words.empty()) std::memcpy(words.data(), begin, words.size() * kWord);
    return words;
  }
  static uintptr_t end_of(const nn::Module& module) { return address_of(static_cast<const ModuleEnd*>(&module)); }
  static uint64_t birth_of(const nn::Module& module) { return module.birth_; }

  /// A move may bring the other's stale words along, or leave this one's.
  static void note_stale(nn::Module& module, const nn::Module* moved) {
    module.stale_words_ = members_of(module);
    if (moved == nullptr) return;
    const std::vector<uintptr_t> brought = members_of(*moved);
    module.stale_words_.resize(2 * brought.size());
    for (size_t i = 0; i < brought.size(); ++i) {
      if (is_stale(*moved, brought, i)) module.stale_words_[brought.size() + i] = brought[i];
    }
  }

  static bool is_stale(const nn::Module& module, const std::vector<uintptr_t>& members, size_t position) {
    for (size_t i = position; i < module.stale_words_.size(); i += members.size()) {
      if (module.stale_words_[i] == members[position]) return true;
    }
    return false;
  }
};

namespace {

class Search {
 public:
  explicit Search(const nn::Module& holder) : holder_(holder), members_(ModuleMemory::members_of(holder)) {
    const uintptr_t begin = address_of(dynamic_cast<const void*>(&holder));
    for (auto next = all_.lower_bound(begin); next != all_.end() && next->first < ModuleMemory::end_of(holder);
         ++next) {
      if (next->second.module != &holder) found.push_back(next->second.module);
    }
    for (size_t i = 0; i < members_.size(); ++i) {
      const bool is_stale = ModuleMemory::is_stale(holder, members_, i);
      if (may_be_vector(i) && take_elements(members_[i], members_[i + 1], is_stale)) continue;
      if (is_stale) continue;
      take_pointee(members_[i]);
      if (may_be_vector(i)) take_pointees(members_[i], members_[i + 1]);
    }
  }

  std::vector<nn::Module*> found;

 private:
  /// A vector has the addresses of its first element, of its end, and of the end of its room.
  bool may_be_vector(size_t i) const {
    return i + 2 < members_.size() && members_[i] > 0 && members_[i] < members_[i + 1] &&
           members_[i + 1] <= members_[i + 2];
  }

  bool is_younger(const Listing& listing) const { return listing.birth > ModuleMemory::birth_of(holder_); }
  bool may_be_owned(const Listing& listing) const { return !listing.is_independent && is_younger(listing); }

  /// If modules fill the range exactly.
  bool take_elements(uintptr_t begin, uintptr_t end, bool is_stale) {
    if (!all_.contains(begin) || (is_stale && !is_younger(all_.at(begin)))) return false;
    std::vector<nn::Module*> elements;
    for (; begin < end && all_.contains(begin); begin = all_.at(begin).end) elements.push_back(all_.at(begin).module);
    if (begin != end || std::ranges::count(elements, &holder_) > 0) return false;
    found.insert(found.end(), elements.begin(), elements.end());
    return true;
  }

  /// If the range holds nothing but pointers to modules. Any three pointers that rise look like a vector.
  void take_pointees(uintptr_t begin, uintptr_t end) {
    if (std::ranges::none_of(all_, [&](const auto& listed) { return may_be_owned(listed.second); })) return;
    const std::vector<uintptr_t> words = words_between(begin, end);
    if (!std::ranges::all_of(words, [&](uintptr_t word) { return all_.contains(word); })) return;
    for (const uintptr_t word : words) take_pointee(word);
  }

  void take_pointee(uintptr_t word) {
    const auto listed = all_.find(word);
    if (listed == all_.end() || !may_be_owned(listed->second)) return;
    const auto is_holder = [&](const auto& part) { return part.second == &holder_; };  // then it is the parent
    if (std::ranges::none_of(listed->second.module->named_modules(), is_holder)) found.push_back(listed->second.module);
  }

  const Listings& all_ = listings();
  const nn::Module& holder_;
  std::vector<uintptr_t> members_;
};

}  // namespace

void list_loose(nn::Module& module, const nn::Module* moved) {
  ModuleMemory::note_stale(module, moved);
  const std::scoped_lock lock(fork_safe_mutex<Listing>());
  listings()[address_of(&module)] = {&module, ModuleMemory::birth_of(module),
                                     ModuleMemory::end_of(module) + sizeof(ModuleEnd), is_on_stack(&module)};
}

void unlist_loose(const nn::Module& module) {
  const std::scoped_lock lock(fork_safe_mutex<Listing>());
  listings().erase(address_of(&module));
}

void note_managed(const nn::Module& module) {
  const std::scoped_lock lock(fork_safe_mutex<Listing>());
  if (const auto listed = listings().find(address_of(&module)); listed != listings().end())
    listed->second.is_independent = true;
}

std::vector<nn::Module*> loose_modules_in(const nn::Module& holder) {
  const std::scoped_lock lock(fork_safe_mutex<Listing>());
  return Search(holder).found;
}

}  // namespace ebb::detail
