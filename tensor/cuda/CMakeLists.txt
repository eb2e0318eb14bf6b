# The host code is an object library, so that the emulated tests link the very same objects.
add_library(ebb_cuda_host OBJECT EXCLUDE_FROM_ALL
  allocator.cpp
  backend.cpp
  blas.cpp
  blas_lt.cpp
  context.cpp
  context_lock.cpp
  dnn/attention.cpp
  dnn/attention_graph.cpp
  dnn/conv.cpp
  dnn/conv_choice.cpp
  dnn/conv_graph.cpp
  dnn/descriptor.cpp
  dnn/operation_graph.cpp
  dnn/plan.cpp
  gemm.cpp
  gpus.cpp
  graph.cpp
  linalg.cpp
  passes/copies.cpp
  passes/growth.cpp
  passes/graphs.cpp
  passes/norms.cpp
  passes/passes.cpp
  passes/products.cpp
  passes/slices.cpp
  pinned_queue.cpp
  platform.cpp
  relu_probe.cpp
  status.cpp
)
ebb_set_library_flags(ebb_cuda_host)
target_link_libraries(ebb_cuda_host PRIVATE ebb::tensor CUDA::toolkit cuDNN::cuDNN)
ebb_merge_sources(ebb_cuda_host EXCEPT "^(backend|blas|context)\\.cpp") # the tests replace these by mutants

set(kernels
  kernels/addresses.cu
  kernels/attention.cu
  kernels/chain.cu
  kernels/copy.cu
  kernels/copy_batch.cu
  kernels/cross_entropy.cu
  kernels/dequantize.cu
  kernels/direct_conv.cu
  kernels/gather_sum.cu
  kernels/indexing.cu
  kernels/integer_gemm.cu
  kernels/map.cu
  kernels/norm.cu
  kernels/norm_grad.cu
  kernels/optimizer.cu
  kernels/pad.cu
  kernels/persistent_recurrence.cu
  kernels/pool.cu
  kernels/random.cu
  kernels/recurrent.cu
  kernels/reduce.cu
  kernels/scan.cu
  kernels/softmax.cu
  kernels/sort.cu
  kernels/sums.cu
  kernels/transpose.cu
)
list(TRANSFORM kernels PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(EBB_CUDA_KERNELS ${kernels} PARENT_SCOPE)

# CMake merges CUDA sources only from 3.31 on.
set(units ${kernels})
if(EBB_MERGE_SOURCES)
  list(TRANSFORM kernels REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE lines)
  list(JOIN lines "" text)
  set(units ${CMAKE_CURRENT_BINARY_DIR}/kernels.cu)
  file(CONFIGURE OUTPUT ${units} CONTENT "@text@" @ONLY)
endif()

# Static even in a shared build, where --as-needed would drop it.
ebb_add_library(ebb_cuda cuda COMPONENT STATIC
  $<TARGET_OBJECTS:ebb_cuda_host>
  ${units}
)
# Never the driver's own library: a program that links it cannot start without a driver.
target_link_libraries(ebb_cuda PUBLIC ebb::tensor PRIVATE CUDA::cudart CUDA::cublas CUDA::cublasLt cuDNN::cuDNN)
# A program names nothing in this library, so the linker has to be asked for it.
target_link_options(ebb_cuda INTERFACE LINKER:--undefined=ebb_install_cuda_backend)
# clang-tidy reads the kernels as the emulated tests compile them.
set_target_properties(ebb_cuda PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY None EXPORT_COMPILE_COMMANDS OFF)
# Kernels call constexpr host functions. A call to any other is only a warning, and leaves the kernel empty.
# Without contraction, arithmetic rounds as it does on the CPU.
target_compile_options(ebb_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--Werror=all-warnings;--fmad=false;--compress-mode=size>")
