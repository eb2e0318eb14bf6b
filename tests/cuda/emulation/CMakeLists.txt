# ebb::cuda with the emulation in place of NVIDIA's libraries: the same host objects, and the same kernels as C++.

find_package(Boost 1.74 REQUIRED COMPONENTS context CONFIG)

set(kernels ${EBB_CUDA_KERNELS})
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)

add_library(ebb_cuda_emulated STATIC
  $<TARGET_OBJECTS:ebb_cuda_host>
  ${kernels}
  cublas.cpp
  cublas_lt.cpp
  cublas_lu.cpp
  cudnn.cpp
  cudnn_operations.cpp
  machine.cpp
  memory.cpp
  streams.cpp
  threads.cpp
)
ebb_set_library_flags(ebb_cuda_emulated)
ebb_merge_sources(ebb_cuda_emulated EXCEPT softmax) # the tests replace that by mutants
target_compile_options(ebb_cuda_emulated PRIVATE -O1)
target_include_directories(ebb_cuda_emulated PUBLIC include PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(ebb_cuda_emulated SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${cuDNN_INCLUDE_DIR})
target_link_libraries(ebb_cuda_emulated PUBLIC ebb::tensor PRIVATE Boost::context)
target_link_options(ebb_cuda_emulated INTERFACE $<TARGET_PROPERTY:ebb_cuda,INTERFACE_LINK_OPTIONS>)
