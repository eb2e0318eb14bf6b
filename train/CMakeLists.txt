ebb_add_library(ebb_train train COMPONENT
  column_encoder.cpp
  csv_log.cpp
  detail/checkpoints.cpp
  detail/objective.cpp
  detail/run_state.cpp
  detail/stop_signals.cpp
  evaluate.cpp
  fit.cpp
  model_file.cpp
  progress.cpp
  report.cpp
  table_encoder.cpp
  tensorboard.cpp
)
# Both are headers alone, so an installed Ebb does without them.
target_include_directories(ebb_train SYSTEM PRIVATE ${EBB_BOOST_CRC_INCLUDE_DIR} ${EBB_PROTOZERO_INCLUDE_DIR})
target_link_libraries(ebb_train PUBLIC ebb::ebb PRIVATE "$<LINK_LIBRARY:ebb_as_needed,ebb_utf8proc>")
target_precompile_headers(ebb_train REUSE_FROM ebb)
ebb_merge_sources(ebb_train)
