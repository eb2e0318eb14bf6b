ebb_add_library(ebb_ml ml COMPONENT
  dbscan.cpp
  detail/close_pairs.cpp
  detail/kd_tree.cpp
  detail/lloyd.cpp
  detail/samples.cpp
  distances.cpp
  estimator.cpp
  kernel_density.cpp
  kmeans.cpp
  metrics.cpp
  neighbors.cpp
  pca.cpp
  scaler.cpp
  statistics.cpp
)
target_link_libraries(ebb_ml PUBLIC ebb::linalg PRIVATE $<BUILD_INTERFACE:nanoflann::nanoflann>)
target_precompile_headers(ebb_ml REUSE_FROM ebb_linalg)
ebb_merge_sources(ebb_ml)
