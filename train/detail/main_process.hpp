#pragma once

#include <ebb/train/callbacks.hpp>

namespace ebb::detail {

/// A method as a callback that only the first process runs.
template <class T>
std::function<void(train::Status&)> in_main_process(std::shared_ptr<T> object,
                                                    void (T::*method)(const train::Status&)) {
  return [object = std::move(object), method](const train::Status& status) {
    if (status.is_main) (*object.*method)(status);
  };
}

}  // namespace ebb::detail
