# Each planted fault must make the random programs fail. They are all in one copy of the sources, and the variable
# EBB_FAULT chooses one.
set(folder ${CMAKE_CURRENT_BINARY_DIR}/faulty)
file(GLOB originals ${PROJECT_SOURCE_DIR}/tensor/capture/*.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${originals})
set(text "#include <cstdlib>\n#include <string_view>\n")
string(APPEND text "static bool is_planted(std::string_view fault) { return fault == std::getenv(\"EBB_FAULT\"); }\n")
foreach(original IN LISTS originals)
  file(READ ${original} source)
  string(APPEND text "${source}")
endforeach()

macro(ebb_plant_fault name right wrong)
  string(FIND "${text}" "${right}" position)
  if(position EQUAL -1)
    message(FATAL_ERROR "The fault ${name} is out of date: no source in tensor/capture has \"${right}\"")
  endif()
  string(REPLACE "${right}" "(is_planted(\"${name}\") ? ${wrong} : ${right})" text "${text}")
  add_test(NAME capture_catches_${name} COMMAND faulty_capture)
  set_tests_properties(capture_catches_${name} PROPERTIES
    ENVIRONMENT "EBB_FAULT=${name};${test_environment}" PASS_REGULAR_EXPRESSION "\\[  FAILED  \\]")
endmacro()

ebb_plant_fault(frozen_numbers "are_equal(primitives_[i], work.primitives()[i])" true)
ebb_plant_fault(frozen_offsets "have_same_words(offsets_, work.offsets())" true)
ebb_plant_fault(frozen_literals "std::erase_if(literals_, has_changed) > 0" false)
ebb_plant_fault(clones_that_follow_their_source "is_written_within(uses[from.buffer], i, tape.steps.size())" false)
ebb_plant_fault(late_errors "may_throw_on_cpu(call)" false)
ebb_plant_fault(late_reads_of_host_memory "storage.is_exposed()" false)
ebb_plant_fault(writes_that_overtake_reads "slot->is_written || access == Access::write" "slot->is_written")

file(CONFIGURE OUTPUT ${folder}/capture.cpp CONTENT "@text@" @ONLY)
ebb_add_program(faulty_capture ${folder}/capture.cpp LINK random_programs)
add_dependencies(all_tests faulty_capture)
