#include "team.hpp"

ebb::train::Team examples::join_team(ebb::Device /*device*/) { return {}; }
