#pragma once

#include <ebb/autograd/hooks.hpp>

namespace ebb::detail {

/// Hooks in the order of adding.
template <class Item>
class HookList {
 public:
  using Items = std::vector<std::shared_ptr<const Item>>;

  HookHandle add(Item item) {
    if (!items_) items_ = std::make_shared<Items>();
    items_->push_back(std::make_shared<const Item>(std::move(item)));
    return HookHandle([list = std::weak_ptr(items_), own = std::weak_ptr(items_->back())] {
      if (const auto items = list.lock()) std::erase(*items, own.lock());
    });
  }

  bool may_have_any() const { return items_ != nullptr; }
  /// A copy, since a hook may add or remove others.
  Items current() const { return items_ ? *items_ : Items(); }

 private:
  std::shared_ptr<Items> items_;
};

}  // namespace ebb::detail
