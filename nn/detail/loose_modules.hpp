#pragma once

// C++ cannot list an object's members. So each module that no other owns is known by its address, and a model can find
// the layers that it holds but has never added.

#include <cstdint>
#include <vector>

namespace ebb::nn {
class Module;
}

namespace ebb::detail {

void list_loose(nn::Module& module);
/// For a module that has found an owner, or that ends.
void unlist_loose(const nn::Module& module);

struct HeldModule {
  nn::Module* module;
  /// If not, the holder has it in a vector or through a pointer.
  bool is_member;
};

/// The loose modules among the members of `holder`, and those on the heap that a member points at, if they are younger
/// than the holder. The holder's whole object ends at `end`.
std::vector<HeldModule> loose_modules_in(const nn::Module& holder, const void* end);

}  // namespace ebb::detail
