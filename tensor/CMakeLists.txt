find_package(hwy 1.0.3 REQUIRED)
find_package(Threads REQUIRED GLOBAL)
find_package(nlohmann_json 3 REQUIRED)
find_package(dlpack REQUIRED)
ebb_find_library(zip zip.h REQUIRED)

ebb_add_library(ebb_tensor tensor
  anomaly.cpp
  autocast.cpp
  capture.cpp
  capture/arena.cpp
  capture/describe.cpp
  capture/fuse.cpp
  capture/gpu.cpp
  capture/hoist.cpp
  capture/memory.cpp
  capture/plan.cpp
  capture/program.cpp
  capture/recorder.cpp
  capture/simplify.cpp
  capture/tape.cpp
  checkpoint_file.cpp
  complex.cpp
  copies.cpp
  cpu/allocator.cpp
  cpu/attention.cpp
  cpu/backend.cpp
  cpu/chain.cpp
  cpu/conv.cpp
  cpu/copy.cpp
  cpu/cores.cpp
  cpu/depthwise.cpp
  cpu/depthwise_forward.cpp
  cpu/gemm.cpp
  cpu/indexing.cpp
  cpu/map.cpp
  cpu/norm.cpp
  cpu/optimizer.cpp
  cpu/panels.cpp
  cpu/parallel.cpp
  cpu/pool.cpp
  cpu/product.cpp
  cpu/random.cpp
  cpu/recurrent.cpp
  cpu/reduce.cpp
  cpu/scan.cpp
  cpu/small_product.cpp
  cpu/simd/attention.cpp
  cpu/simd/blocks.cpp
  cpu/simd/cells.cpp
  cpu/simd/depthwise.cpp
  cpu/simd/elementwise.cpp
  cpu/simd/folds.cpp
  cpu/simd/norm.cpp
  cpu/simd/pool.cpp
  cpu/simd/softmax.cpp
  cpu/simd/sparse.cpp
  cpu/simd/targets.cpp
  cpu/simd/tiles.cpp
  cpu/simd/winograd.cpp
  cpu/softmax.cpp
  cpu/sort.cpp
  cpu/sparse_conv.cpp
  cpu/tile_multiplier.cpp
  cpu/winograd.cpp
  cpu/workers.cpp
  creation.cpp
  cuda.cpp
  detail/array.cpp
  detail/atomic_file.cpp
  detail/backend.cpp
  detail/chain.cpp
  detail/check.cpp
  detail/complex_lowering.cpp
  detail/complex_math.cpp
  detail/convolve.cpp
  detail/dispatch.cpp
  detail/equation.cpp
  detail/file_kind.cpp
  detail/files.cpp
  detail/fingerprint.cpp
  detail/fused.cpp
  detail/layout.cpp
  detail/loop.cpp
  detail/lost_writes.cpp
  detail/map.cpp
  detail/npy_format.cpp
  detail/observer.cpp
  detail/operands.cpp
  detail/primitives.cpp
  detail/process_streams.cpp
  detail/reduce_plan.cpp
  detail/safetensors_header.cpp
  detail/safetensors_reader.cpp
  detail/squares.cpp
  detail/state_check.cpp
  detail/storage.cpp
  detail/stored.cpp
  detail/time_loop.cpp
  detail/write_log.cpp
  device.cpp
  dlpack.cpp
  dtype.cpp
  einsum.cpp
  elementwise.cpp
  grad_mode.cpp
  histogram.cpp
  indexing.cpp
  iteration.cpp
  joining.cpp
  logic.cpp
  masking.cpp
  math.cpp
  matmul.cpp
  matrices.cpp
  npy.cpp
  npz.cpp
  print.cpp
  profiler.cpp
  quantiles.cpp
  random.cpp
  rearranging.cpp
  reduction.cpp
  safetensors.cpp
  sampling.cpp
  sets.cpp
  shape.cpp
  signal.cpp
  softmax.cpp
  sorting.cpp
  statistics.cpp
  temporaries.cpp
  tensor.cpp
  trace.cpp
  views.cpp
  watched.cpp
)
target_link_libraries(ebb_tensor PRIVATE ebb_zip Threads::Threads $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
                                         $<BUILD_INTERFACE:dlpack::dlpack>)
target_include_directories(ebb_tensor SYSTEM PRIVATE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
# Unloading a plugin would take away the code that its idle workers run.
target_link_options(ebb_tensor PUBLIC $<$<AND:$<PLATFORM_ID:Linux>,$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>>>:LINKER:-z,nodelete>)
ebb_precompile_standard_headers(ebb_tensor)

if(EBB_SANITIZE)
  # Checking the scope and the address of every inlined vector makes these files take minutes to compile.
  file(GLOB simd_sources cpu/simd/*.cpp)
  set_source_files_properties(${simd_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS
    "-fno-sanitize-address-use-after-scope;-fno-sanitize=alignment,null,object-size,pointer-overflow,vptr")
endif()
