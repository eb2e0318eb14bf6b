# The kernels' text goes into the library, for the driver to compile.
file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*.cl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(cases "")
foreach(path IN LISTS kernel_files)
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND cases "  if (name == \"${name}\") return R\"cl(#line 1 \"${name}.cl\"\n${text})cl\";\n")
endforeach()
file(CONFIGURE OUTPUT kernel_files.cpp @ONLY CONTENT "#include <string_view>
namespace ebb::detail::opencl {
std::string_view kernel_file(std::string_view name) {
@cases@  return {};
}
}
")

# Static even in a shared build, where --as-needed would drop it.
ebb_add_library(ebb_opencl opencl COMPONENT STATIC
  api.cpp
  backend.cpp
  binaries.cpp
  chain_writer.cpp
  context.cpp
  contraction.cpp
  conv.cpp
  devices.cpp
  elementwise.cpp
  formulas.cpp
  gemm.cpp
  indexing.cpp
  launch.cpp
  linalg.cpp
  memory.cpp
  norm.cpp
  optimizer.cpp
  platform.cpp
  programs.cpp
  random.cpp
  reduce.cpp
  softmax.cpp
  sort.cpp
  symbol.cpp
  teams.cpp
)
ebb_merge_sources(ebb_opencl)
target_sources(ebb_opencl PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)
target_link_libraries(ebb_opencl PUBLIC ebb::tensor PRIVATE ebb_clblast ebb_OpenCL)
# A program may name nothing in this library, so the linker has to be asked for it.
target_link_options(ebb_opencl INTERFACE LINKER:--undefined=ebb_install_opencl_backend)
