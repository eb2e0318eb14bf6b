# How Ebb's own libraries and programs are compiled. None of these flags reach a project that links Ebb.

set(EBB_LAYERS tensor autograd nn optim datasets train ml onnx models)

# Headers sit beside their sources. These links let them be included as <ebb/nn/linear.hpp>, as they are once installed.
set(EBB_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${EBB_INCLUDE_DIR}/ebb)
foreach(entry IN LISTS EBB_LAYERS ITEMS common ebb.hpp)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${EBB_INCLUDE_DIR}/ebb/${entry} SYMBOLIC)
endforeach()

# Options for the C++ compiler, which nvcc would not take.
function(ebb_add_cxx_options target)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${ARGN}>")
endfunction()

function(ebb_set_flags target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  ebb_add_cxx_options(${target} -Wall -Wextra -Wpedantic -Werror=switch $<$<BOOL:${EBB_WARNINGS_AS_ERRORS}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 20)
    # It warns of what GCC 12's std::stable_sort calls, and of `omp simd` loops that it leaves scalar.
    ebb_add_cxx_options(${target} -Wno-deprecated-declarations -Wno-pass-failed)
  endif()
  if(EBB_SANITIZE)
    ebb_add_cxx_options(${target} -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
    ebb_add_cxx_options(${target} $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>) # checked loops cannot be vectorized
    target_link_options(${target} PUBLIC -fsanitize=address,undefined)
  endif()
endfunction()

function(ebb_set_library_flags target)
  ebb_set_flags(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  # Integer tensors wrap around on overflow. Only the fused multiply-adds that the source spells out are used, so
  # that an element rounds alike in the body of a loop and in its tail. `omp simd` needs no OpenMP library.
  ebb_add_cxx_options(${target} -fwrapv -ffp-contract=off -fno-math-errno -fno-semantic-interposition -fopenmp-simd)
  # Sources are merged, so this is what lets a program that links with --gc-sections leave out what it does not call.
  ebb_add_cxx_options(${target} -ffunction-sections -fdata-sections)
endfunction()

# Parsing these is half of the work in most of Ebb's files.
function(ebb_precompile_standard_headers target)
  target_precompile_headers(${target} PRIVATE <algorithm> <array> <atomic> <cmath> <filesystem> <functional> <map>
    <memory> <mutex> <numeric> <optional> <span> <string> <unordered_map> <variant> <vector> ${ARGN})
endfunction()

# Compiles the target's sources so far as one unit for each folder, since most of a file's time would go into the same
# headers and templates. So the names in a folder's unnamed namespaces must differ. EXCEPT is a pattern for sources
# that stay apart. Those that match SELDOM form a second unit, which a program links only if it uses one of them.
function(ebb_merge_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "EXCEPT;SELDOM" "")
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.(cpp|cu)$")
  if(ARG_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCEPT})
  endif()
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
    cmake_path(GET folder PARENT_PATH folder)
    string(REPLACE /detail "" folder ${folder})
    string(MAKE_C_IDENTIFIER ${folder} group)
    cmake_path(GET source STEM stem)
    if(ARG_SELDOM AND stem MATCHES "^(${ARG_SELDOM})")
      string(APPEND group _seldom)
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${EBB_MERGE_SOURCES} UNITY_BUILD_MODE GROUP)
endfunction()

add_custom_target(ebb_libraries)

# A library that others link as ebb::<name>. A target with heavy dependencies is exported as a COMPONENT of its own.
function(ebb_add_library target name)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "COMPONENT" "" "")
  add_library(${target} ${ARG_UNPARSED_ARGUMENTS})
  add_library(ebb::${name} ALIAS ${target})
  add_dependencies(ebb_libraries ${target})
  ebb_set_library_flags(${target})
  # A shared library finds its neighbours wherever the installation is moved. Each release has its own binary interface.
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} INSTALL_RPATH $ORIGIN VERSION ${PROJECT_VERSION})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${EBB_INCLUDE_DIR}>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  if(NOT EBB_INSTALL)
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON) # built only if something links it
  elseif(ARG_COMPONENT)
    install(TARGETS ${target} EXPORT ebb-${name}-targets)
  else()
    install(TARGETS ${target} EXPORT ebb-targets)
  endif()
endfunction()

function(ebb_add_program target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "LINK")
  add_executable(${target} ${ARG_UNPARSED_ARGUMENTS})
  ebb_set_flags(${target})
  target_link_libraries(${target} PRIVATE ${ARG_LINK})
endfunction()
