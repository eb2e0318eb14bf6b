#pragma once

// Error messages for onnx/ and models/. Like those, it needs only the public headers.

#include <ebb/tensor/error.hpp>
#include <ebb/tensor/print.hpp>
#include <sstream>

namespace ebb::detail {

template <class... Parts>
[[gnu::noinline]] std::string text_of(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

/// Callers further up put the file or the node in front.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Error(text_of<std::decay_t<const Parts>...>(parts...));
}

template <class... Parts>
void expect(bool condition, const Parts&... parts) {
  if (!condition) refuse(parts...);
}

/// Runs `work`, and puts `context()` in front of its errors.
template <class Context, class Work>
auto within(const Context& context, const Work& work) {
  try {
    return work();
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const Error& error) {
    throw Error(context() + ": " + error.what());
  }
}

}  // namespace ebb::detail
