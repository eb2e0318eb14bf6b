target_sources(ebb PRIVATE
  adam.cpp
  optimizer.cpp
  sgd.cpp
)
