target_sources(ebb PRIVATE
  activation.cpp
  adaptive_pooling.cpp
  attention.cpp
  avg_pooling.cpp
  batch_norm.cpp
  class_losses.cpp
  conv.cpp
  conv1d.cpp
  conv_transpose.cpp
  detail/attention_weights.cpp
  detail/convolution.cpp
  detail/recurrence.cpp
  detail/resample.cpp
  detail/window.cpp
  dropout.cpp
  embedding.cpp
  graph.cpp
  init.cpp
  linear.cpp
  loss.cpp
  module.cpp
  multihead_attention.cpp
  normalization.cpp
  padding.cpp
  pooling.cpp
  recurrent.cpp
  recurrent_cells.cpp
  summary.cpp
  transformer.cpp
  upsampling.cpp
)

# Built wherever MPI is found.
ebb_find_mpi()
if(TARGET MPI::MPI_CXX)
  ebb_add_library(ebb_mpi mpi COMPONENT distributed/data_parallel.cpp distributed/world.cpp)
  target_link_libraries(ebb_mpi PUBLIC ebb::ebb PRIVATE MPI::MPI_CXX)
else()
  message(STATUS "Ebb: not building ebb::mpi, which needs MPI")
endif()
