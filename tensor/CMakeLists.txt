find_package(hwy 1.0.3 REQUIRED)
find_package(Threads REQUIRED GLOBAL)
find_package(nlohmann_json 3 REQUIRED)
find_package(dlpack REQUIRED)
ebb_find_library(zip zip.h REQUIRED)

ebb_add_library(ebb_tensor tensor
  capture/arena.cpp
  capture/capture.cpp
  capture/describe.cpp
  capture/frozen/frozen_plan.cpp
  capture/frozen/frozen_step.cpp
  capture/frozen/recorder.cpp
  capture/frozen/result_pool.cpp
  capture/held_work.cpp
  capture/holding_step.cpp
  capture/memory.cpp
  capture/numbers.cpp
  capture/plan.cpp
  capture/plan_cache.cpp
  capture/program.cpp
  capture/simplify.cpp
  capture/steady_work.cpp
  core/array.cpp
  core/autocast.cpp
  core/backend.cpp
  core/block_cache.cpp
  core/cache_folder.cpp
  core/check.cpp
  core/copies.cpp
  core/cores.cpp
  core/cuda.cpp
  core/fast_paths.cpp
  core/device.cpp
  core/dispatch.cpp
  core/dtype.cpp
  core/fingerprint.cpp
  core/grad_mode.cpp
  core/graph_trace.cpp
  core/kernel_call.cpp
  core/layout.cpp
  core/loop.cpp
  core/lost_writes.cpp
  core/meta_tensors.cpp
  core/observer.cpp
  core/parallel.cpp
  core/prepared_weights.cpp
  core/shape.cpp
  core/small_objects.cpp
  core/storage.cpp
  core/tensor.cpp
  core/trace.cpp
  core/views.cpp
  core/workers.cpp
  core/write_log.cpp
  cpu/allocator.cpp
  cpu/attention.cpp
  cpu/backend.cpp
  cpu/chain.cpp
  cpu/conv/conv.cpp
  cpu/conv/depthwise.cpp
  cpu/conv/depthwise_forward.cpp
  cpu/conv/patches.cpp
  cpu/conv/sparse_conv.cpp
  cpu/conv/winograd.cpp
  cpu/conv/winograd_gradient.cpp
  cpu/copy.cpp
  cpu/fourier.cpp
  cpu/gather_sum.cpp
  cpu/gemm/gemm.cpp
  cpu/gemm/narrow_multiplier.cpp
  cpu/gemm/packer.cpp
  cpu/gemm/panels.cpp
  cpu/gemm/product.cpp
  cpu/gemm/small_product.cpp
  cpu/gemm/tile_multiplier.cpp
  cpu/indexing.cpp
  cpu/map.cpp
  cpu/norm.cpp
  cpu/optimizer.cpp
  cpu/passes.cpp
  cpu/pool.cpp
  cpu/quantized.cpp
  cpu/random.cpp
  cpu/recurrent.cpp
  cpu/reduce.cpp
  cpu/scan.cpp
  cpu/search.cpp
  cpu/simd/amx.cpp
  cpu/simd/attention.cpp
  cpu/simd/blocks.cpp
  cpu/simd/butterflies.cpp
  cpu/simd/byte_dots.cpp
  cpu/simd/cells.cpp
  cpu/simd/conversions.cpp
  cpu/simd/depthwise.cpp
  cpu/simd/elementwise.cpp
  cpu/simd/folds.cpp
  cpu/simd/gather_sum.cpp
  cpu/simd/half_maps.cpp
  cpu/simd/halves.cpp
  cpu/simd/integers.cpp
  cpu/simd/matrix_vector.cpp
  cpu/simd/norm.cpp
  cpu/simd/pool.cpp
  cpu/simd/softmax.cpp
  cpu/simd/sparse.cpp
  cpu/simd/targets.cpp
  cpu/simd/tiles.cpp
  cpu/simd/winograd.cpp
  cpu/softmax.cpp
  cpu/sort.cpp
  cpu/staging.cpp
  cpu/widening.cpp
  debug/anomaly.cpp
  debug/profiler.cpp
  graph/primitive_nodes.cpp
  graph/recorder.cpp
  io/atomic_file.cpp
  io/checkpoint_file.cpp
  io/file_kind.cpp
  io/files.cpp
  io/npy.cpp
  io/npy_format.cpp
  io/npz.cpp
  io/safetensors.cpp
  io/safetensors_header.cpp
  io/safetensors_reader.cpp
  io/stored.cpp
  meta/backend.cpp
  ops/attention.cpp
  ops/complex.cpp
  ops/complex_lowering.cpp
  ops/complex_math.cpp
  ops/creation.cpp
  ops/dlpack.cpp
  ops/einsum.cpp
  ops/elementwise.cpp
  ops/equation.cpp
  ops/fft.cpp
  ops/fourier.cpp
  ops/fused.cpp
  ops/gather_sum.cpp
  ops/histogram.cpp
  ops/indexing.cpp
  ops/iteration.cpp
  ops/joining.cpp
  ops/logic.cpp
  ops/map.cpp
  ops/masking.cpp
  ops/math.cpp
  ops/matmul.cpp
  ops/matrices.cpp
  ops/print.cpp
  ops/process_streams.cpp
  ops/quantiles.cpp
  ops/random.cpp
  ops/rearranging.cpp
  ops/reduction.cpp
  ops/sampling.cpp
  ops/sets.cpp
  ops/signal.cpp
  ops/softmax.cpp
  ops/sorting.cpp
  ops/spectrogram.cpp
  ops/squares.cpp
  ops/state_check.cpp
  ops/statistics.cpp
  ops/subscripts.cpp
  ops/temporaries.cpp
  ops/windows.cpp
  primitives/chain.cpp
  primitives/chain_fusion.cpp
  primitives/dataflow.cpp
  primitives/dequantized_product.cpp
  primitives/gemm_plan.cpp
  primitives/index_range.cpp
  primitives/operands.cpp
  primitives/primitives.cpp
  primitives/reduce_plan.cpp
  primitives/tape.cpp
  primitives/time_loop.cpp
)
target_link_libraries(ebb_tensor PRIVATE ebb_zip Threads::Threads $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
                                         $<BUILD_INTERFACE:dlpack::dlpack>)
target_include_directories(ebb_tensor SYSTEM PRIVATE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
# Unloading a plugin would take away the code that its idle workers run.
target_link_options(ebb_tensor PUBLIC $<$<AND:$<PLATFORM_ID:Linux>,$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>>>:LINKER:-z,nodelete>)
ebb_precompile_standard_headers(ebb_tensor)
# Highway includes each SIMD source once for each instruction set. Few programs need the npz reader, or its libzip.
ebb_merge_sources(ebb_tensor EXCEPT "simd/|npz")
if(EBB_NATIVE)
  target_compile_options(ebb_tensor PRIVATE -march=native)
  target_compile_definitions(ebb_tensor PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()

if(EBB_SANITIZE)
  target_compile_options(ebb_tensor PRIVATE -O1) # the tests spend their time here
  # The plain kernels then have one lane, as with GCC 12. Clang takes minutes over Highway's emulation of four.
  target_compile_definitions(ebb_tensor PRIVATE HWY_BROKEN_EMU128=1)
  # Checking the scope and the address of every inlined vector makes these files take minutes to compile.
  file(GLOB simd_sources cpu/simd/*.cpp)
  set_source_files_properties(${simd_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS
    "-fno-sanitize-address-use-after-scope;-fno-sanitize=alignment,null,object-size,pointer-overflow,vptr")
  set_property(SOURCE cpu/simd/cells.cpp APPEND PROPERTY COMPILE_OPTIONS -O0) # 3 s in place of 80
endif()
