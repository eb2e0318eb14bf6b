ebb_add_library(ebb_linalg linalg COMPONENT
  batches.cpp
  calls.cpp
  decompositions.cpp
  lapack.cpp
  rank.cpp
  rules.cpp
  systems.cpp
)
target_link_libraries(ebb_linalg PUBLIC ebb::tensor PRIVATE ebb_lapack)
ebb_precompile_standard_headers(ebb_linalg)
ebb_merge_sources(ebb_linalg)
