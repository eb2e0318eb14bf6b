#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail {

Primitive::Primitive(const Primitive& other) = default;
Primitive::Primitive(Primitive&& other) noexcept = default;
Primitive& Primitive::operator=(const Primitive& other) = default;
Primitive& Primitive::operator=(Primitive&& other) noexcept = default;
Primitive::~Primitive() = default;

std::string_view name_of(const Primitive& primitive) {
  const auto name = []<class P>(const P& alternative) -> std::string_view {
    if constexpr (std::same_as<P, Map>) {
      return info(alternative.op).name;
    } else {
      return alternative.name;
    }
  };
  return std::visit(name, primitive);
}

const Window* window_of(const Primitive& primitive) {
  if (const auto* conv = std::get_if<Conv>(&primitive)) return &conv->window;
  const auto* pool = std::get_if<MaxPool>(&primitive);
  return pool != nullptr ? &pool->window : nullptr;
}

}  // namespace ebb::detail
