#include <array>
#include <charconv>
#include <cmath>
#include <ebb/tensor/opencl/symbol.hpp>

namespace ebb::detail::opencl {
namespace {

thread_local constinit Code* current_code = nullptr;

/// In hexadecimal digits, which are exact.
std::string real_literal(double value, std::string_view type, std::string_view suffix) {
  const std::string start = "((" + std::string(type) + (std::signbit(value) ? ")-" : ")");
  if (!std::isfinite(value)) return start + (std::isnan(value) ? "NAN)" : "INFINITY)");
  std::array<char, 32> digits{};
  std::to_chars(digits.begin(), digits.end(), std::abs(value), std::chars_format::hex);
  return start + "0x" + digits.data() + std::string(suffix) + ")";
}

}  // namespace

std::string literal(int64_t value) { return std::string("(").append(std::to_string(value)).append("L)"); }
std::string literal(float value) { return real_literal(value, "float", "f"); }
std::string literal(double value) { return real_literal(value, "double", ""); }

Code::Code() { current_code = this; }
Code::~Code() { current_code = nullptr; }
Code& Code::current() { return *current_code; }

void Code::write(std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) text_ += part;
}

std::string Code::declare(std::string_view type, std::initializer_list<std::string_view> value) {
  std::string name = 't' + std::to_string(variables_++);
  write({type, " ", name, " = "});
  write(value);
  write({"; "});
  return name;
}

std::string Code::argument(double value) {
  arguments_.push_back(value);
  return name_of_argument(arguments_.size() - 1);
}

}  // namespace ebb::detail::opencl
