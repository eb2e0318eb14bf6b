find_package(GTest REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

# Tests spend their time in the library, so optimizing them would only slow the build down.
add_compile_options(-O0)

add_library(test_support STATIC support/expect.cpp support/files.cpp)
ebb_set_flags(test_support)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support PUBLIC EBB_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
# A test that expects an error has no use for the result. Clang needs this after -Wall.
target_compile_options(test_support PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-Wno-unused-result>)
target_link_libraries(test_support PUBLIC ebb::tensor GTest::gtest_main)
ebb_precompile_standard_headers(test_support <gtest/gtest.h>)

add_custom_target(all_tests)
add_custom_target(all_gpu_tests) # for scripts/gpu-pack

# One test asks for more memory than any machine has.
# Clang, unlike GCC 12, moves every stack frame to the heap by default, which makes these tests a third slower.
set(test_environment ASAN_OPTIONS=allocator_may_return_null=1:detect_stack_use_after_return=0)

function(ebb_register_tests folder)
  add_dependencies(all_tests ${folder}_tests)
  add_test(NAME ${folder} COMMAND ${folder}_tests --gtest_brief=1)
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT "${test_environment}")
endfunction()

# One program from the *_test.cpp files of a folder.
function(ebb_add_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  ebb_add_program(${folder}_tests ${sources} LINK test_support ${ARGN})
  target_precompile_headers(${folder}_tests REUSE_FROM test_support)
  ebb_merge_sources(${folder}_tests EXCEPT guest_test) # which has flags of its own
  ebb_register_tests(${folder})
endfunction()

function(ebb_skip_tests name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endfunction()

ebb_add_program(export_table operations/export_table.cpp LINK operation_table)
ebb_add_program(export_chains operations/export_chains.cpp LINK operation_table)
add_dependencies(all_tests export_table export_chains)

ebb_add_tests(tensor) # links ebb::tensor alone, which proves that it needs no other layer

# An object library, because the tests of the GPUs run the same checks.
file(GLOB checks CONFIGURE_DEPENDS operations/*_test.cpp)
add_library(table_checks OBJECT ${checks})
ebb_set_flags(table_checks)
ebb_merge_sources(table_checks)
target_link_libraries(table_checks PUBLIC test_support operation_table)
target_precompile_headers(table_checks REUSE_FROM test_support)
ebb_add_program(operations_tests LINK table_checks)
ebb_register_tests(operations)
ebb_add_program(backend_tests backend/opaque_backend.cpp LINK table_checks)
target_precompile_headers(backend_tests REUSE_FROM test_support)
ebb_register_tests(backend)

ebb_add_tests(autograd ebb::ebb nlohmann_json::nlohmann_json)
# An object library, because it also runs against planted faults.
add_library(random_programs OBJECT capture/random_programs.cpp)
ebb_set_flags(random_programs)
target_link_libraries(random_programs PUBLIC test_support ebb::ebb)
target_precompile_headers(random_programs REUSE_FROM test_support)
ebb_add_tests(capture random_programs)
if(NOT EBB_SANITIZE) # the planted faults are in the test's own copy of the sources
  add_subdirectory(capture)
endif()
ebb_add_tests(nn ebb::ebb)
ebb_add_tests(precision ebb::ebb)
target_sources(precision_tests PRIVATE precision/amx_model.cpp)
ebb_add_tests(optim ebb::ebb)
ebb_add_tests(datasets ebb::ebb ZLIB::ZLIB)
ebb_add_tests(checkpoint ebb::ebb)
ebb_add_tests(hosting ebb::ebb $<LINK_ONLY:OpenMP::OpenMP_CXX>)
set_source_files_properties(hosting/guest_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS ${OpenMP_CXX_FLAGS})
add_subdirectory(fuzzers)
add_subdirectory(docs)

# The target is never built. It gives clang-tidy the file's flags.
add_library(dropped_results OBJECT EXCLUDE_FROM_ALL warnings/dropped_results.cpp)
target_link_libraries(dropped_results PRIVATE ebb::ebb)
add_test(NAME warnings COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DINCLUDE=${EBB_INCLUDE_DIR}
  -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/warnings/dropped_results.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/warnings/check.cmake)
add_test(NAME comma_subscript_is_an_error COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -isystem ${EBB_INCLUDE_DIR}
  -x c++ ${CMAKE_CURRENT_SOURCE_DIR}/warnings/comma_subscript.cpp.txt)
set_tests_properties(comma_subscript_is_an_error PROPERTIES PASS_REGULAR_EXPRESSION "error: top-level comma expression")

if(TARGET ebb::ml)
  ebb_add_tests(toolbox ebb::ebb ebb::ml)
  ebb_add_tests(ml ebb::ebb ebb::ml)
else()
  ebb_skip_tests(ml "ebb::ml was not built")
endif()

if(TARGET ebb::train)
  ebb_add_tests(train ebb::train)
  ebb_add_program(write_logs formats/write_logs.cpp LINK ebb::train)
  add_dependencies(all_tests write_logs)
else()
  ebb_skip_tests(train "ebb::train was not built")
endif()

if(TARGET ebb::hdf5)
  ebb_add_tests(hdf5 ebb::hdf5)
  ebb_add_program(convert_file formats/convert_file.cpp LINK ebb::ebb ebb::hdf5)
  add_dependencies(all_tests convert_file)
else()
  ebb_skip_tests(hdf5 "ebb::hdf5 was not built")
endif()

set(EBB_TEST_PYTHON "" CACHE FILEPATH "A Python with the packages of tests/formats/requirements.txt")
if(TARGET convert_file AND TARGET ebb::train AND EBB_TEST_PYTHON)
  add_test(NAME formats COMMAND ${EBB_TEST_PYTHON} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR}/formats)
  set_tests_properties(formats PROPERTIES ENVIRONMENT EBB_PROGRAMS=${CMAKE_CURRENT_BINARY_DIR})
else()
  ebb_skip_tests(formats "it needs ebb::hdf5, ebb::train and EBB_TEST_PYTHON")
endif()

if(TARGET ebb::onnx)
  ebb_add_tests(onnx ebb::onnx)
else()
  ebb_skip_tests(onnx "ebb::onnx was not built")
endif()
if(TARGET ebb::onnx AND EBB_TEST_PYTHON)
  ebb_add_program(run_onnx_models onnx/run_models.cpp LINK ebb::onnx)
  ebb_add_program(saved_onnx_models onnx/saved_models.cpp LINK ebb::onnx operation_table)
  add_dependencies(all_tests run_onnx_models saved_onnx_models)
  add_test(NAME onnx_files COMMAND ${EBB_TEST_PYTHON} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR}/onnx)
  set_tests_properties(onnx_files PROPERTIES ENVIRONMENT "EBB_PROGRAMS=${CMAKE_CURRENT_BINARY_DIR};${test_environment}")
else()
  ebb_skip_tests(onnx_files "it needs ebb::onnx and EBB_TEST_PYTHON")
endif()

if(TARGET ebb::models)
  ebb_add_tests(models ebb::models nlohmann_json::nlohmann_json)
else()
  ebb_skip_tests(models "ebb::models was not built")
endif()
if(TARGET ebb::models AND EBB_TEST_PYTHON)
  ebb_add_program(run_language_models models/run_models.cpp LINK ebb::models nlohmann_json::nlohmann_json)
  add_dependencies(all_tests run_language_models)
  add_test(NAME tokenizers COMMAND ${EBB_TEST_PYTHON} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR}/models)
  set_tests_properties(tokenizers PROPERTIES ENVIRONMENT "EBB_PROGRAMS=${CMAKE_CURRENT_BINARY_DIR};${test_environment}")
else()
  ebb_skip_tests(tokenizers "it needs ebb::models and EBB_TEST_PYTHON")
endif()

if(TARGET ebb::download)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
  ebb_add_tests(download ebb::download PkgConfig::httplib LibArchive::LibArchive OpenSSL::Crypto)
  set_property(TEST download APPEND PROPERTY ENVIRONMENT no_proxy=127.0.0.1)
else()
  ebb_skip_tests(download "ebb::download was not built")
endif()

# Through shared memory, and as root, which containers often are. Open MPI does not free all that it takes.
set(launcher ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe --mca btl self,vader --mca oob_tcp_if_include lo
  --mca btl_vader_single_copy_mechanism none -x ASAN_OPTIONS=detect_leaks=0 -n 2)

if(TARGET clusters AND TARGET finetune AND TARGET ebb::mpi)
  ebb_add_tests(examples ebb::onnx nlohmann_json::nlohmann_json GTest::gmock)
  add_dependencies(examples_tests xor mnist char_rnn custom_op image_classifier tabular clusters streaming cartpole vae
                   onnx_model sentiment generate finetune embed)
  list(JOIN launcher " " launcher_line)
  target_compile_definitions(examples_tests PRIVATE EBB_EXAMPLES="$<TARGET_FILE_DIR:mnist>" EBB_MPIRUN="${launcher_line}")
  # A folder without drivers, so that the examples do not start one each time that they look for a GPU.
  set_property(TEST examples APPEND PROPERTY ENVIRONMENT OCL_ICD_VENDORS=${CMAKE_CURRENT_SOURCE_DIR}/examples)
else()
  ebb_skip_tests(examples "it needs the examples, ebb::ml, ebb::models, ebb::download and ebb::mpi")
endif()

function(ebb_glob_tests variable folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

function(ebb_add_test_objects target)
  add_library(${target} OBJECT ${ARGN})
  ebb_set_flags(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC test_support operation_table ebb::linalg Threads::Threads)
  target_precompile_headers(${target} REUSE_FROM test_support)
  ebb_merge_sources(${target})
endfunction()

# scripts/gpu-pack takes these programs to other machines, so the reference LAPACK takes the place of OpenBLAS's 36 MB.
find_library(EBB_reference_lapack lapack/liblapack.a)
find_library(EBB_reference_blas blas/libblas.a)
find_library(EBB_fortran libgfortran.a HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
function(ebb_make_portable target)
  add_dependencies(all_gpu_tests ${target})
  target_link_options(${target} PRIVATE LINKER:--gc-sections)
  if(EBB_reference_lapack AND EBB_reference_blas AND EBB_fortran AND NOT BUILD_SHARED_LIBS)
    target_link_options(${target} PRIVATE LINKER:--as-needed)
    target_link_libraries(${target} PRIVATE ebb::linalg ${EBB_reference_lapack} ${EBB_reference_blas} ${EBB_fortran}
                          $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>:quadmath>)
  endif()
endfunction()

if((EBB_HAS_CUDA OR TARGET ebb::opencl) AND TARGET ebb::linalg AND TARGET ebb::onnx AND TARGET ebb::models)
  ebb_glob_tests(sources gpu)
  ebb_add_test_objects(gpu_checks gpu/compare.cpp ${sources})
  ebb_glob_tests(sources gpu/models)
  ebb_add_test_objects(gpu_model_checks ${sources})
  target_link_libraries(gpu_model_checks PUBLIC ebb::onnx ebb::models PRIVATE nlohmann_json::nlohmann_json)
endif()

if(TARGET ebb::opencl AND TARGET gpu_checks AND TARGET ebb::train)
  add_subdirectory(opencl)
else()
  ebb_skip_tests(opencl "it needs ebb::opencl, ebb::linalg, ebb::onnx, ebb::models and ebb::train")
endif()

if(EBB_HAS_CUDA AND TARGET gpu_checks)
  add_subdirectory(cuda)
else()
  ebb_skip_tests(cuda "it needs ebb::cuda, ebb::linalg, ebb::onnx and ebb::models")
  set_tests_properties(cuda PROPERTIES LABELS "gpu;cuda-emulated")
endif()

if(TARGET ebb::mpi)
  add_subdirectory(distributed)
else()
  ebb_skip_tests(distributed "ebb::mpi was not built")
endif()

set(components "")
foreach(component cuda download hdf5 ml models mpi nccl onnx opencl train)
  if(TARGET ebb::${component})
    list(APPEND components ${component})
  endif()
endforeach()
add_test(NAME install COMMAND ${CMAKE_COMMAND}
  -DEBB_SOURCE=${PROJECT_SOURCE_DIR} -DEBB_BUILD=${PROJECT_BINARY_DIR} -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/install
  "-DCOMPONENTS=${components}" -DCUDA_BIN=${CUDAToolkit_BIN_DIR} -DCUDNN_INCLUDE=${cuDNN_INCLUDE_DIR}
  -DNCCL_INCLUDE=${EBB_libnccl_INCLUDE_DIR} -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER}
  "-DFLAGS=${CMAKE_CXX_FLAGS}" -DRELEASE=$<CONFIG:Release> -P ${CMAKE_CURRENT_SOURCE_DIR}/install/check.cmake)
