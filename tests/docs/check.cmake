# Compiles every block of C++ in the Markdown pages of ROOT and ROOT/docs. An error names the page and its line.
#
# - A block that defines main(), or whose first line is a file's name such as `// model.hpp`, is a whole file. It is
#   compiled as it stands.
# - Any other block is a fragment. It becomes the body of a function, and may use the names in context.hpp.
# - A fragment that defines a function needs the line `<!-- namespace scope -->` right above its fence. The later
#   fragments of that page may use what it defines.
cmake_minimum_required(VERSION 3.25)

function(compile source)
  set(flags -std=c++20 -fsyntax-only -Wall -Wextra -Wpedantic -Wno-unused -Wno-unused-result)
  if(WARNINGS_AS_ERRORS)
    list(APPEND flags -Werror)
  endif()
  execute_process(COMMAND ${COMPILER} ${flags} -I${INCLUDE} -I${CMAKE_CURRENT_LIST_DIR} ${source} RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    set(failed TRUE PARENT_SCOPE)
  endif()
endfunction()

function(count_lines text result)
  string(REGEX REPLACE "[^\n]" "" line_ends "${text}")
  string(LENGTH "${line_ends}" count)
  set(${result} ${count} PARENT_SCOPE)
endfunction()

file(GLOB top_pages RELATIVE ${ROOT} ${ROOT}/*.md)
file(GLOB_RECURSE pages RELATIVE ${ROOT} ${ROOT}/docs/*.md)
list(FILTER pages EXCLUDE REGEX "^docs/reference/") # excerpts of the headers, which scripts/reference writes
file(REMOVE_RECURSE ${SCRATCH})

# All fragments share one source file, because most of the time goes into parsing the headers.
set(fragments "#include \"context.hpp\"\n")
set(sources "")
set(blocks 0)
foreach(page IN LISTS top_pages pages)
  string(MAKE_C_IDENTIFIER ${page} page_name)
  file(READ ${ROOT}/${page} rest)
  count_lines("${rest}" page_lines)
  while(rest MATCHES "(<!-- namespace scope -->\n *)?(```+|~~~+) *([cC][pP][pP]|[cC]\\+\\+|cxx|hpp)[^\n]*\n(.*)")
    set(at_namespace_scope "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_4}")
    string(FIND "${rest}" "${CMAKE_MATCH_2}" end)
    count_lines("${rest}" lines_left)
    math(EXPR line "${page_lines} - ${lines_left} + 1")
    if(end EQUAL -1)
      message(FATAL_ERROR "${page}:${line}: the block has no end")
    endif()
    string(SUBSTRING "${rest}" 0 ${end} code)
    string(SUBSTRING "${rest}" ${end} -1 rest)
    set(located "#line ${line} \"${ROOT}/${page}\"\n${code}")
    math(EXPR blocks "${blocks} + 1")

    set(source ${SCRATCH}/${page_name}/line_${line}.cpp)
    if(code MATCHES "^ *// ([A-Za-z0-9_]+\\.[ch]pp)\n")
      file(WRITE ${SCRATCH}/${page_name}/${CMAKE_MATCH_1} "${located}")
      file(WRITE ${source} "#include \"${CMAKE_MATCH_1}\"\n")
      list(APPEND sources ${source})
    elseif(code MATCHES "int main\\(")
      file(WRITE ${source} "${located}")
      list(APPEND sources ${source})
    elseif(at_namespace_scope)
      string(APPEND fragments "namespace manual::${page_name} {\n${located}}\n")
    else()
      string(APPEND fragments "namespace manual::${page_name} { void line_${line}() {\n${located}}}\n")
    endif()
  endwhile()
endforeach()
if(blocks EQUAL 0)
  message(FATAL_ERROR "There is no block of C++ in ${ROOT}")
endif()

file(WRITE ${SCRATCH}/fragments.cpp "${fragments}")
foreach(source IN LISTS sources ITEMS ${SCRATCH}/fragments.cpp)
  compile(${source})
endforeach()
if(failed)
  message(FATAL_ERROR "The manual does not compile. If a fragment uses a name that it does not declare, add that name "
                      "to tests/docs/context.hpp. The top of tests/docs/check.cmake has the rules.")
endif()
message(STATUS "Compiled ${blocks} blocks")
