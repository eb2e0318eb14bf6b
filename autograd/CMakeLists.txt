target_sources(ebb PRIVATE
  detail/engine.cpp
  detail/leaf.cpp
  detail/map_rules.cpp
  detail/node.cpp
  detail/primitive_node.cpp
  detail/rules.cpp
  function.cpp
  grad.cpp
  gradcheck.cpp
  variable.cpp
)
