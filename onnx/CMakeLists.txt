ebb_add_library(ebb_onnx onnx COMPONENT
  detail/call.cpp
  detail/file.cpp
  detail/fusion.cpp
  detail/interpreter.cpp
  detail/lowering.cpp
  detail/mapped_file.cpp
  detail/pattern.cpp
  detail/stored_tensor.cpp
  detail/traced_operators.cpp
  detail/weights.cpp
  export/builder.cpp
  export/elementwise.cpp
  export/indexing.cpp
  export/layers.cpp
  export/loaded_model.cpp
  export/probes.cpp
  export/reductions.cpp
  export/save.cpp
  export/sequences.cpp
  export/sizes.cpp
  export/translation.cpp
  export/views.cpp
  export/windows.cpp
  export/writer.cpp
  model.cpp
  operators/attention.cpp
  operators/control.cpp
  operators/elementwise.cpp
  operators/host_arithmetic.cpp
  operators/indexing.cpp
  operators/layers.cpp
  operators/quantized.cpp
  operators/recurrent.cpp
  operators/reductions.cpp
  operators/resampling.cpp
  operators/shapes.cpp
  operators/signals.cpp
  operators/table.cpp
  operators/windows.cpp
)
# It is headers alone, so an installed Ebb does without it.
target_include_directories(ebb_onnx SYSTEM PRIVATE ${EBB_PROTOZERO_INCLUDE_DIR})
target_link_libraries(ebb_onnx PUBLIC ebb::ebb)
# The time goes into Ebb's kernels, so this code is compiled for size.
ebb_add_cxx_options(ebb_onnx $<$<CONFIG:Release>:-Os>)
ebb_merge_sources(ebb_onnx)
