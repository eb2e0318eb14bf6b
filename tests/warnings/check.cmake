# Compares the lines of SOURCE at which COMPILER warns with those that are marked.

execute_process(COMMAND ${COMPILER} -std=c++20 -Wall -Wextra -fsyntax-only -I${INCLUDE} ${SOURCE}
                ERROR_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
file(STRINGS ${SOURCE} lines)
set(number 0)
foreach(line IN LISTS lines)
  math(EXPR number "${number} + 1")
  if(output MATCHES "\\.cpp:${number}:[0-9]+: warning")
    if(NOT line MATCHES "// warns$")
      message(SEND_ERROR "Line ${number} gives a warning:\n${output}")
    endif()
  elseif(line MATCHES "// warns$")
    message(SEND_ERROR "Line ${number} gives no warning: ${line}")
  endif()
endforeach()
