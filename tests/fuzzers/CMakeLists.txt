# scripts/fuzz builds this with Clang and libFuzzer. Every build compiles it, so that it cannot go stale.
add_library(fuzz_reader OBJECT fuzz_reader.cpp)
ebb_set_flags(fuzz_reader)
target_link_libraries(fuzz_reader PRIVATE ebb::ebb)
