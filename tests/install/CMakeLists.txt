# An outside project that uses an installed Ebb.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(ebb 0.1 REQUIRED)
add_executable(consumer ${EXAMPLE})
target_link_libraries(consumer PRIVATE ebb::ebb)

find_package(ebb REQUIRED COMPONENTS linalg ml)
add_executable(ml_consumer ml_consumer.cpp)
target_link_libraries(ml_consumer PRIVATE ebb::ml)

if(WITH_FILES)
  find_package(ebb REQUIRED COMPONENTS download hdf5)
  add_executable(files_consumer files_consumer.cpp)
  target_link_libraries(files_consumer PRIVATE ebb::ebb ebb::download ebb::hdf5)
endif()

if(WITH_CUDA)
  find_package(ebb REQUIRED COMPONENTS cuda)
  add_executable(gpu_consumer gpu_consumer.cpp)
  target_link_libraries(gpu_consumer PRIVATE ebb::ebb ebb::cuda)
endif()
