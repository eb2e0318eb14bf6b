// Uses MPI and NCCL through an installed Ebb.

#include <ebb/nn/distributed.hpp>

int main() try { return ebb::distributed::World().size() == 1 ? 0 : 1; } catch (const std::exception&) {
  return 1;
}
