find_package(hwy 1.0.3 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(nlohmann_json 3 REQUIRED)

ebb_add_library(ebb_tensor tensor
  anomaly.cpp
  autocast.cpp
  copies.cpp
  cpu/allocator.cpp
  cpu/backend.cpp
  cpu/conv.cpp
  cpu/copy.cpp
  cpu/gemm.cpp
  cpu/indexing.cpp
  cpu/map.cpp
  cpu/norm.cpp
  cpu/optimizer.cpp
  cpu/parallel.cpp
  cpu/pool.cpp
  cpu/product.cpp
  cpu/random.cpp
  cpu/recurrent.cpp
  cpu/reduce.cpp
  cpu/scan.cpp
  cpu/simd/blocks.cpp
  cpu/simd/cells.cpp
  cpu/simd/elementwise.cpp
  cpu/simd/folds.cpp
  cpu/simd/pool.cpp
  cpu/simd/softmax.cpp
  cpu/simd/targets.cpp
  cpu/simd/tiles.cpp
  cpu/softmax.cpp
  cpu/sort.cpp
  cpu/tile_multiplier.cpp
  creation.cpp
  cuda.cpp
  detail/backend.cpp
  detail/check.cpp
  detail/convolve.cpp
  detail/dispatch.cpp
  detail/files.cpp
  detail/fused.cpp
  detail/layout.cpp
  detail/loop.cpp
  detail/map.cpp
  detail/operands.cpp
  detail/reduce_plan.cpp
  detail/storage.cpp
  detail/time_loop.cpp
  device.cpp
  dtype.cpp
  elementwise.cpp
  grad_mode.cpp
  indexing.cpp
  iteration.cpp
  joining.cpp
  logic.cpp
  masking.cpp
  math.cpp
  matmul.cpp
  print.cpp
  profiler.cpp
  random.cpp
  rearranging.cpp
  reduction.cpp
  safetensors.cpp
  sampling.cpp
  shape.cpp
  softmax.cpp
  sorting.cpp
  statistics.cpp
  tensor.cpp
  trace.cpp
  views.cpp
)
target_link_libraries(ebb_tensor PRIVATE hwy::hwy OpenMP::OpenMP_CXX $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

if(EBB_SANITIZE)
  # Tracking the scope of every inlined vector makes this one file take five minutes to compile.
  set_source_files_properties(cpu/simd/cells.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
endif()
