# Installs Ebb, builds the project in this folder against it, and runs the result.
macro(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY OUTPUT_VARIABLE output)
endmacro()

file(REMOVE_RECURSE ${SCRATCH})
run(${CMAKE_COMMAND} --install ${EBB_BUILD} --prefix ${SCRATCH}/prefix)
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${SCRATCH}/build -G ${GENERATOR} -DCMAKE_CXX_COMPILER=${COMPILER}
    -DCMAKE_CXX_FLAGS= -DCMAKE_PREFIX_PATH=${SCRATCH}/prefix -DEXAMPLE=${EXAMPLE} -DWITH_CUDA=${WITH_CUDA}
    -DWITH_FILES=${WITH_FILES} -DCUDAToolkit_ROOT=${CUDA_BIN}/.. -DcuDNN_ROOT=${CUDNN_INCLUDE}/..)
run(${CMAKE_COMMAND} --build ${SCRATCH}/build)
run(${SCRATCH}/build/consumer)
if(NOT output MATCHES "false,  true,  true, false")
  message(FATAL_ERROR "The installed library did not learn XOR:\n${output}")
endif()

run(ldd ${SCRATCH}/build/consumer)
if(output MATCHES "lib(cu[a-z]+|hdf5|archive)")
  message(FATAL_ERROR "A program that links only ebb::ebb loads ${CMAKE_MATCH_0}")
endif()
if(WITH_FILES)
  run(${SCRATCH}/build/files_consumer ${SCRATCH})
endif()
if(WITH_CUDA)
  run(${SCRATCH}/build/gpu_consumer)
  if(NOT output MATCHES "device=cuda|there is no GPU to use")
    message(FATAL_ERROR "Linking ebb::cuda did not bring in the backend:\n${output}")
  endif()
endif()

file(READ ${SCRATCH}/build/compile_commands.json commands)
if(commands MATCHES " -[mfDW][^ ]*")
  message(FATAL_ERROR "Ebb passed ${CMAKE_MATCH_0} on to its user")
endif()
