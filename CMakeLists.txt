cmake_minimum_required(VERSION 3.25)
project(ebb VERSION 0.1.0 DESCRIPTION "Neural networks with reverse-mode autograd in C++20" LANGUAGES CXX)

option(EBB_BUILD_EXAMPLES "Build the examples (needs CLI11 and stb)" ${PROJECT_IS_TOP_LEVEL})
option(EBB_BUILD_TESTS "Build the tests (needs GoogleTest)" ${PROJECT_IS_TOP_LEVEL})
option(EBB_BUILD_BENCHMARKS "Build the benchmarks (needs CLI11, Google Benchmark and OpenBLAS)" ${PROJECT_IS_TOP_LEVEL})
option(EBB_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
option(EBB_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/Targets.cmake)

add_subdirectory(tensor)

ebb_add_library(ebb ebb)
target_link_libraries(ebb PUBLIC ebb::tensor)
add_subdirectory(autograd)
add_subdirectory(nn)
add_subdirectory(optim)
add_subdirectory(datasets)

include(cmake/Install.cmake)

if(EBB_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(EBB_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
if(EBB_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
