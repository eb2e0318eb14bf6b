target_sources(ebb PRIVATE
  conv.cpp
  detail/window.cpp
  linear.cpp
  loss.cpp
  module.cpp
  pooling.cpp
)
