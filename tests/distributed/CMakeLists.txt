# The same tests in two processes: on the CPU, on emulated GPUs with and without NCCL, and on two real ones.

add_library(distributed_checks OBJECT main.cpp distributed_test.cpp)
ebb_set_flags(distributed_checks)
target_link_libraries(distributed_checks PUBLIC test_support ebb::mpi)
if(TARGET ebb::train)
  target_sources(distributed_checks PRIVATE fit_test.cpp)
  target_link_libraries(distributed_checks PUBLIC ebb::train)
endif()
target_precompile_headers(distributed_checks REUSE_FROM test_support)
ebb_merge_sources(distributed_checks)

function(ebb_add_distributed_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LINK;ARGUMENTS")
  ebb_add_program(${name}_tests ${ARG_SOURCES} LINK distributed_checks ${ARG_LINK})
  add_dependencies(all_tests ${name}_tests)
  add_test(NAME ${name} COMMAND ${launcher} $<TARGET_FILE:${name}_tests> --gtest_brief=1 ${ARG_ARGUMENTS})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${test_environment}" TIMEOUT 120 SKIP_REGULAR_EXPRESSION "skipped: ")
endfunction()

ebb_add_program(early_return early_return.cpp LINK ebb::mpi)
add_dependencies(all_tests early_return)
add_test(NAME distributed_early_return COMMAND ${launcher} $<TARGET_FILE:early_return>)
set_tests_properties(distributed_early_return PROPERTIES TIMEOUT 60
                     PASS_REGULAR_EXPRESSION "another process has ended|exiting improperly")

ebb_add_distributed_tests(distributed)
if(EBB_HAS_CUDA)
  ebb_add_distributed_tests(distributed_emulated LINK ebb_cuda_emulated ARGUMENTS --gpus)
endif()

if(NOT TARGET ebb::nccl)
  ebb_skip_tests(nccl "ebb::nccl was not built")
  return()
endif()
ebb_add_distributed_tests(nccl_emulated SOURCES emulated_nccl_test.cpp ../cuda/emulation/nccl.cpp $<TARGET_OBJECTS:ebb_nccl>
                          LINK ebb_cuda_emulated MPI::MPI_CXX ARGUMENTS --gpus)
target_include_directories(nccl_emulated_tests SYSTEM PRIVATE ${EBB_libnccl_INCLUDE_DIR})
if(NOT EBB_SANITIZE)
  ebb_add_distributed_tests(nccl LINK ebb::nccl ARGUMENTS --gpus)
  set_tests_properties(nccl PROPERTIES LABELS gpu)
endif()
