target_sources(ebb PRIVATE
  adagrad.cpp
  adam.cpp
  clip.cpp
  detail/line_search.cpp
  lbfgs.cpp
  muon.cpp
  optimizer.cpp
  optimizer_state.cpp
  phased_schedules.cpp
  rmsprop.cpp
  scaling_schedules.cpp
  schedules.cpp
  sgd.cpp
)
