#pragma once

#include <ebb/train/team.hpp>

namespace examples {

/// The processes that mpirun has started, each with a GPU of its own if `device` is one. The build takes mpi_team.cpp
/// where it has ebb::mpi, and otherwise lone_team.cpp.
ebb::train::Team join_team(ebb::Device device);

}  // namespace examples
