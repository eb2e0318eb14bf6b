#pragma once

#include <cuda_runtime_api.h>
#include <ebb/tensor/core/backend.hpp>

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
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace ebb::detail::cuda
