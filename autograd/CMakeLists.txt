target_sources(ebb PRIVATE
  checkpoint.cpp
  detail/engine.cpp
  detail/fused_rules.cpp
  detail/in_place.cpp
  detail/leaf.cpp
  detail/map_rules.cpp
  detail/node.cpp
  detail/primitive_node.cpp
  detail/rules.cpp
  function.cpp
  grad.cpp
  gradcheck.cpp
  hooks.cpp
  jacobian.cpp
  variable.cpp
)
