#pragma once

#include <cuda_runtime_api.h>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/cuda/context.hpp>

namespace ebb::detail::cuda {

class Graph final : public detail::Graph {
 public:
  Graph(int gpu, const std::function<void()>& queue_work);
  ~Graph() override;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  void launch() const override;

 private:
  int gpu_;
  Context::Retained retained_;
  cudaGraphExec_t executable_ = nullptr;
};

/// How long the GPU takes over some work, in ms, without the host's time to queue it. It runs the work several times,
/// and waits. None if a graph cannot hold it.
std::optional<float> time_of(const std::function<void()>& queue_work);

}  // namespace ebb::detail::cuda
