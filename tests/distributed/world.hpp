#pragma once

#include <ebb/nn/distributed.hpp>

namespace ebb::test {

/// The processes that run these tests together.
const distributed::World& world();

}  // namespace ebb::test
