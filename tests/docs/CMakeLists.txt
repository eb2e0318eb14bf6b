# Nothing is linked or run, so a sanitizer has nothing to find here.
if(EBB_SANITIZE)
  return()
endif()

function(ebb_check_pages name root)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -DROOT=${root} -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/${name}
    -DCOMPILER=${CMAKE_CXX_COMPILER} -DINCLUDE=${EBB_INCLUDE_DIR} -DWARNINGS_AS_ERRORS=${EBB_WARNINGS_AS_ERRORS}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
endfunction()

ebb_check_pages(docs ${PROJECT_SOURCE_DIR})

# The check must report each mistake in broken/page.md at its line, and then fail.
ebb_check_pages(docs_can_fail ${CMAKE_CURRENT_SOURCE_DIR}/broken)
set(error ":[0-9]+: error.*")
set_tests_properties(docs_can_fail PROPERTIES PASS_REGULAR_EXPRESSION
  "page.md:25${error}page.md:7${error}page.md:13${error}page.md:19${error}CMake Error.*does not compile")
