target_sources(ebb PRIVATE
  adagrad.cpp
  adam.cpp
  clip.cpp
  detail/line_search.cpp
  lbfgs.cpp
  optimizer.cpp
  optimizer_state.cpp
  rmsprop.cpp
  schedules.cpp
  sgd.cpp
)
