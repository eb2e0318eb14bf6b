#pragma once

#include <ebb/tensor/detail/backend.hpp>

namespace ebb::detail::cpu {

Backend& backend();

}  // namespace ebb::detail::cpu
