#include <ebb/tensor/cuda.hpp>

#include "team.hpp"

ebb::train::Team examples::join_team(ebb::Device device) {
  using namespace ebb;
  const distributed::World world;
  if (world.size() > 1 && device.kind() == Device::Kind::cuda && cuda::is_available())
    cuda::set_device(world.local_rank() % cuda::device_count());
  return world;
}
