target_sources(ebb PRIVATE
  activation.cpp
  adaptive_pooling.cpp
  attention.cpp
  averaged_model.cpp
  avg_pooling.cpp
  batch_norm.cpp
  class_losses.cpp
  conv.cpp
  conv1d.cpp
  conv3d.cpp
  conv_transpose.cpp
  ctc_loss.cpp
  detail/attention_weights.cpp
  detail/convolution.cpp
  detail/loose_modules.cpp
  detail/quantized_weight.cpp
  detail/recurrence.cpp
  detail/resample.cpp
  detail/window.cpp
  distances.cpp
  distributions.cpp
  dropout.cpp
  embedding.cpp
  embedding_bag.cpp
  graph.cpp
  grid_sample.cpp
  init.cpp
  instance_norm.cpp
  linear.cpp
  linear_cross_entropy.cpp
  lora.cpp
  loss.cpp
  module.cpp
  module_state.cpp
  module_surgery.cpp
  multihead_attention.cpp
  normalization.cpp
  padding.cpp
  patches.cpp
  pooling.cpp
  quantize.cpp
  recurrent.cpp
  recurrent_cells.cpp
  rotary.cpp
  skip_init.cpp
  summary.cpp
  transformer.cpp
  upsampling.cpp
  weight_norm.cpp
)

# Built wherever MPI is found.
ebb_find_mpi()
if(EBB_HAS_MPI)
  ebb_add_library(ebb_mpi mpi COMPONENT distributed/data_parallel.cpp distributed/mpi_transport.cpp distributed/world.cpp)
  target_link_libraries(ebb_mpi PUBLIC ebb::ebb PRIVATE MPI::MPI_CXX)
  ebb_merge_sources(ebb_mpi)
else()
  message(STATUS "Ebb: not building ebb::mpi, which needs MPI")
endif()

if(TARGET ebb::mpi AND EBB_HAS_CUDA)
  ebb_find_nccl()
endif()
if(TARGET ebb_libnccl)
  # Like ebb::cuda, it is static and names a symbol for the linker, since a program calls nothing in it.
  ebb_add_library(ebb_nccl nccl COMPONENT STATIC distributed/nccl_transport.cpp)
  target_link_libraries(ebb_nccl PUBLIC ebb::mpi ebb::cuda PRIVATE ebb_libnccl CUDA::toolkit)
  target_link_options(ebb_nccl INTERFACE LINKER:--undefined=ebb_install_nccl)
else()
  message(STATUS "Ebb: not building ebb::nccl, which needs ebb::mpi, ebb::cuda and NCCL")
endif()
