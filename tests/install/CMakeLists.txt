# An outside project that uses an installed Ebb.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(ebb 0.1 REQUIRED)
add_executable(consumer ${EXAMPLE})
target_link_libraries(consumer PRIVATE ebb::ebb)
