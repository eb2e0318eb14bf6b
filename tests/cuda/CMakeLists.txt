# The tests in this folder, those in ../gpu and the table of operations run twice: on a GPU, and against the emulation. Those in
# emulated/ need its controls, those in hardware/ are too large for it, and those in host/ need no GPU at all.

add_subdirectory(emulation)

ebb_glob_tests(shared_tests .)
ebb_glob_tests(emulated_tests emulated)
ebb_glob_tests(host_tests host)

ebb_add_test_objects(cuda_shared_objects main.cpp fast_paths.cpp ${shared_tests})
ebb_add_test_objects(cuda_emulated_objects ${emulated_tests})
target_link_libraries(cuda_shared_objects PRIVATE CUDA::toolkit)
target_link_libraries(cuda_emulated_objects PRIVATE CUDA::toolkit nlohmann_json::nlohmann_json)

function(ebb_add_emulated_test name program)
  add_test(NAME ${name} COMMAND ${program} --gtest_brief=1 ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS cuda-emulated ENVIRONMENT "${test_environment}")
endfunction()

set(emulated_suite table_checks gpu_checks gpu_model_checks cuda_shared_objects cuda_emulated_objects ebb_cuda_emulated)
ebb_add_program(emulated_tests LINK ${emulated_suite})
ebb_add_emulated_test(cuda_emulated_table emulated_tests --gtest_filter=Operations/*)
ebb_add_emulated_test(cuda_emulated emulated_tests --gtest_filter=-Operations/*:Layers.*:Training.*)
ebb_add_emulated_test(cuda_emulated_long emulated_tests --gtest_filter=Layers.*:Training.*)
# Each tensor now starts as NaN and ends at a gap. The cache would hide both, and doing without it hides missing waits.
ebb_add_emulated_test(cuda_emulated_uncached emulated_tests --uncached --gtest_filter=*Table.Matches*:*Table.Expanded*:*Table.Half*:EdgeCases.*:Kernels.*:Faults.*)
ebb_add_emulated_test(cuda_emulated_uncached_linalg emulated_tests --uncached --gtest_filter=GpuLinalg.*)
set_tests_properties(cuda_emulated cuda_emulated_uncached PROPERTIES COST 100) # the longest start first
add_dependencies(all_tests emulated_tests)

if(TARGET examples_tests)
  ebb_add_program(emulated_mnist LINK mnist_code ebb_cuda_emulated)
  add_dependencies(examples_tests emulated_mnist)
  target_compile_definitions(examples_tests PRIVATE EBB_EMULATED_MNIST="../tests/cuda/emulated_mnist")
endif()

# The sanitizers see the kernels only in the emulation.
if(EBB_SANITIZE)
  return()
endif()

# A benchmark, but it needs the emulation.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
ebb_add_program(count_launches ${PROJECT_SOURCE_DIR}/benchmarks/count_launches.cpp
                LINK ebb::ebb ebb_cuda_emulated CLI11::CLI11 nlohmann_json::nlohmann_json)
target_include_directories(count_launches PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(count_launches PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
add_dependencies(all_tests count_launches)
add_test(NAME cuda_launch_budget COMMAND count_launches)
add_test(NAME cuda_launch_budget_can_fail COMMAND count_launches gru --without recurrence)
set_tests_properties(cuda_launch_budget_can_fail PROPERTIES PASS_REGULAR_EXPRESSION "gru is over its budget")

ebb_add_program(gpu_tests hardware/huge_test.cpp LINK table_checks gpu_checks cuda_shared_objects ebb::cuda CUDA::cudart)
target_precompile_headers(gpu_tests REUSE_FROM test_support)
if(TARGET ebb::nccl)
  target_sources(gpu_tests PRIVATE hardware/nccl_test.cpp $<TARGET_OBJECTS:ebb_nccl>)
  target_link_libraries(gpu_tests PRIVATE ebb_libnccl)
endif()
ebb_make_portable(gpu_tests)
add_test(NAME gpu COMMAND gpu_tests --gtest_brief=1)
set_tests_properties(gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)

ebb_add_program(cuda_host_tests ${host_tests} LINK test_support ebb::ebb ebb::cuda CUDA::cudart cuDNN::cuDNN)
ebb_merge_sources(cuda_host_tests)
add_test(NAME cuda_host COMMAND cuda_host_tests --gtest_brief=1)
set_tests_properties(cuda_host PROPERTIES
  ENVIRONMENT_MODIFICATION "LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:idle_driver>")
add_library(idle_driver SHARED host/idle_driver.cpp)
ebb_set_flags(idle_driver)
set_target_properties(idle_driver PROPERTIES OUTPUT_NAME cuda VERSION 1 LIBRARY_OUTPUT_DIRECTORY idle_driver)
add_dependencies(cuda_host_tests idle_driver)
add_dependencies(all_tests gpu_tests cuda_host_tests)

# Shows that the emulation has teeth: with `right` replaced by `wrong` in a copy of `file`, the tests must fail.
# `source` is compiled again, and takes the place of its namesake in the library.
function(ebb_add_mutant name source file right wrong filter)
  set(original ${PROJECT_SOURCE_DIR}/tensor/cuda/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(READ ${original} text)
  string(REPLACE "${right}" "${wrong}" mutated "${text}")
  if(mutated STREQUAL text)
    message(FATAL_ERROR "The mutant ${name} is out of date: ${file} lacks \"${right}\"")
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/mutants/${name})
  file(CONFIGURE OUTPUT ${folder}/ebb/tensor/cuda/${file} CONTENT "@mutated@" @ONLY)
  file(CONFIGURE OUTPUT ${folder}/mutant.cpp CONTENT "#include <ebb/tensor/cuda/${source}>\n")

  ebb_add_program(mutant_${name} ${folder}/mutant.cpp LINK ${emulated_suite})
  target_include_directories(mutant_${name} BEFORE PRIVATE ${folder})
  add_dependencies(all_tests mutant_${name})
  ebb_add_emulated_test(cuda_catches_${name} mutant_${name} --gtest_fail_fast --gtest_filter=${filter})
  set_tests_properties(cuda_catches_${name} PROPERTIES PASS_REGULAR_EXPRESSION "\\[  FAILED  \\]")
endfunction()

ebb_add_mutant(swapped_leading_dimension blas.cpp blas.cpp
  "a.data(), type, a.leading, b.data(), type, b.leading," "a.data(), type, b.leading, b.data(), type, a.leading," *Table.Matches*)
ebb_add_mutant(missing_barrier kernels/softmax.cu kernels/team.cuh
  "value;\n  __syncthreads();" "value;" Kernels.Softmax*)
ebb_add_mutant(missing_second_barrier kernels/softmax.cu kernels/team.cuh
  "__syncthreads();  // before anyone posts again" "" Kernels.Softmax*)
ebb_add_mutant(missing_synchronization context.cpp context.cpp
  "stream_);\n    synchronize();" "stream_);" *Table.Matches*)
ebb_add_mutant(missing_stream_order context.cpp context.cpp
  "EBB_CUDA_CALL(cudaStreamWaitEvent, stream, mark(), cudaEventWaitDefault);" "" Context.*)
ebb_add_mutant(missing_peer_order backend.cpp backend.cpp
  "ContextLock(from)->wait_for(copied);" "(void)copied;" TwoGpus.*)
