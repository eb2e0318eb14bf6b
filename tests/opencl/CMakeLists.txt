ebb_glob_tests(sources .)
ebb_add_test_objects(opencl_checks main.cpp spy.cpp ${sources})
target_link_libraries(opencl_checks PUBLIC ebb::opencl ebb::train ebb_OpenCL ${CMAKE_DL_LIBS})
target_compile_definitions(opencl_checks PRIVATE EBB_OPENCL_KERNELS="${PROJECT_SOURCE_DIR}/tensor/opencl/kernels")
ebb_add_program(opencl_tests LINK table_checks gpu_checks gpu_model_checks opencl_checks)
# A driver that has functions of the spy's names must not call the spy's in place of its own.
file(CONFIGURE OUTPUT hidden.map CONTENT "{ local: cl[A-Z]*; };\n")
target_link_options(opencl_tests PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/hidden.map)
ebb_make_portable(opencl_tests)
add_dependencies(all_tests opencl_tests)

# Nearly all of these tests' time goes into PoCL's compiler, which keeps what it has compiled here.
set(cache ${PROJECT_BINARY_DIR}/kernel-cache)

# ebb_add_opencl_test(NAME COMMAND... FILTER PATTERN...)
function(ebb_add_opencl_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "FILTER")
  list(JOIN ARG_FILTER : filter)
  add_test(NAME ${name} COMMAND ${ARG_UNPARSED_ARGUMENTS} --gtest_brief=1 --gtest_filter=${filter})
  # PoCL does not free all that it takes.
  set_tests_properties(${name} PROPERTIES LABELS opencl SKIP_RETURN_CODE 77
                       ENVIRONMENT "XDG_CACHE_HOME=${cache};${test_environment}:detect_leaks=0")
endfunction()

if(EBB_SANITIZE) # which sees only the host's side
  ebb_add_opencl_test(opencl opencl_tests FILTER EachKernel.* KernelCache.* OpenclDevice.Transfers* OpenclDevice.Freed*)
  return()
endif()

if(TARGET examples_tests)
  target_compile_definitions(examples_tests PRIVATE EBB_OPENCL_CACHE="${cache}")
endif()

# scripts/check-builds runs the rest too.
ebb_add_opencl_test(opencl opencl_tests --twice FILTER *Table.Matches* *Table.Expanded* *Table.Derivatives*
  *Table.EachArgument* Layers.Conv* Layers.Norm* Layers.Attention* Trajectories.* Capture.* *EitherCapture.* NonFinite.*
  Faults.* Kernels.EveryFormula* Kernels.EveryDtype* Kernels.OneSeed* OpenclDevice.* TwoOpenclDevices.* KernelCache.*
  OpenclSteps.* OpenclKernels.ConvolutionsOfSeveral* OpenclKernels.ALarge*)
set_tests_properties(opencl PROPERTIES COST 200) # the longest starts first
ebb_add_opencl_test(opencl_phone opencl_tests --phone --long-indices FILTER WithoutF64.* OpenclSteps.Fit* OpenclDevice.IsListed*
  EachKernel.*)
ebb_add_opencl_test(opencl_gpu opencl_tests --gpu FILTER *)
set_tests_properties(opencl_gpu PROPERTIES LABELS gpu)

find_program(EBB_OCLGRIND oclgrind)
if(NOT EBB_OCLGRIND)
  ebb_skip_tests(opencl_oclgrind "Oclgrind was not found")
  return()
endif()
# Oclgrind 21.10 does not know all the instructions of optimized code. What it finds does not change the exit status.
set(oclgrind ${EBB_OCLGRIND} --build-options -cl-opt-disable --check-api --data-races --uniform-writes --uninitialized
  $<TARGET_FILE:opencl_tests> --uncached)
ebb_add_opencl_test(opencl_oclgrind ${oclgrind} FILTER EachKernel.*)
set_tests_properties(opencl_oclgrind PROPERTIES FAIL_REGULAR_EXPRESSION "Kernel: |Oclgrind - |OCLGRIND ")

# Shows that the checks have teeth: without the line, Oclgrind must find the fault.
function(ebb_add_oclgrind_mutant name line filter finding)
  ebb_add_opencl_test(opencl_catches_${name} ${oclgrind} --drop=${line} FILTER ${filter})
  set_tests_properties(opencl_catches_${name} PROPERTIES PASS_REGULAR_EXPRESSION ${finding})
endfunction()
ebb_add_oclgrind_mutant(missing_barrier "before anyone posts again" EachKernel.SoftmaxAndNorms "data race at local memory")
ebb_add_oclgrind_mutant(missing_bound "POSITION >= count" EachKernel.RandomAndUpdate "Invalid (read|write)")
