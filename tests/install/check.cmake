# Installs Ebb, builds the project in this folder against it, and runs the result.
macro(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY OUTPUT_VARIABLE output)
endmacro()

file(REMOVE_RECURSE ${SCRATCH})
run(${CMAKE_COMMAND} --install ${EBB_BUILD} --prefix ${SCRATCH}/prefix)
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${SCRATCH}/build -G ${GENERATOR} -DCMAKE_CXX_COMPILER=${COMPILER}
    -DCMAKE_CXX_FLAGS= -DCMAKE_PREFIX_PATH=${SCRATCH}/prefix -DEXAMPLE=${EXAMPLE})
run(${CMAKE_COMMAND} --build ${SCRATCH}/build)
run(${SCRATCH}/build/consumer)
if(NOT output MATCHES "false,  true,  true, false")
  message(FATAL_ERROR "The installed library did not learn XOR:\n${output}")
endif()

file(READ ${SCRATCH}/build/compile_commands.json commands)
if(commands MATCHES " -[mfDW][^ ]*")
  message(FATAL_ERROR "Ebb passed ${CMAKE_MATCH_0} on to its user")
endif()
