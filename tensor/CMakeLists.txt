find_package(hwy 1.0.3 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(nlohmann_json 3 REQUIRED)

ebb_add_library(ebb_tensor tensor
  autocast.cpp
  copies.cpp
  cpu/allocator.cpp
  cpu/backend.cpp
  cpu/conv.cpp
  cpu/copy.cpp
  cpu/gemm.cpp
  cpu/indexing.cpp
  cpu/map.cpp
  cpu/optimizer.cpp
  cpu/parallel.cpp
  cpu/pool.cpp
  cpu/product.cpp
  cpu/random.cpp
  cpu/reduce.cpp
  cpu/simd/blocks.cpp
  cpu/simd/elementwise.cpp
  cpu/simd/folds.cpp
  cpu/simd/pool.cpp
  cpu/simd/softmax.cpp
  cpu/simd/targets.cpp
  cpu/simd/tiles.cpp
  cpu/softmax.cpp
  cpu/tile_multiplier.cpp
  creation.cpp
  cuda.cpp
  detail/backend.cpp
  detail/check.cpp
  detail/convolve.cpp
  detail/dispatch.cpp
  detail/files.cpp
  detail/layout.cpp
  detail/loop.cpp
  detail/map.cpp
  detail/operands.cpp
  detail/reduce_plan.cpp
  detail/storage.cpp
  device.cpp
  dtype.cpp
  elementwise.cpp
  grad_mode.cpp
  indexing.cpp
  joining.cpp
  matmul.cpp
  print.cpp
  random.cpp
  reduction.cpp
  safetensors.cpp
  shape.cpp
  softmax.cpp
  tensor.cpp
  views.cpp
)
target_link_libraries(ebb_tensor PRIVATE hwy::hwy OpenMP::OpenMP_CXX $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
