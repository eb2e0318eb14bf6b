# The table of operations, which the tests check and a benchmark times.
file(GLOB rows CONFIGURE_DEPENDS rows_*.cpp)
add_library(operation_table STATIC table.cpp arguments.cpp ${rows})
ebb_set_flags(operation_table)
ebb_merge_sources(operation_table)
target_compile_options(operation_table PRIVATE -O0)
target_include_directories(operation_table PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(operation_table PUBLIC ebb::ebb)
