#pragma once

// C++ cannot list an object's members. So each module that no other owns is known by its address, and a model can find
// the layers that it holds but has never added.

#include <ebb/nn/module.hpp>

namespace ebb::detail {

/// For a module whose own members are yet to be made. It notes what their memory holds until then, so that a word which
/// they leave unset is not taken for a pointer. `moved` is the module that it is moved from, if any.
void list_loose(nn::Module& module, const nn::Module* moved = nullptr);
/// For a module that has found an owner, or that ends.
void unlist_loose(const nn::Module& module);
/// For one that its user saves, trains or switches by itself, and so is no forgotten part of another.
void note_managed(const nn::Module& module);

/// The loose modules that are members of `holder` or lie in a member vector. Also those on the heap that a member or a
/// member vector points at, if they are younger than the holder and nobody manages them.
std::vector<nn::Module*> loose_modules_in(const nn::Module& holder);

}  // namespace ebb::detail
