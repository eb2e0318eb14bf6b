#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <ebb/nn/module.hpp>
#include <typeinfo>

namespace ebb::detail {

/// Without namespaces and template arguments.
inline std::string type_name(const nn::Module& module) {
  const char* mangled = typeid(module).name();
  const std::unique_ptr<char, void (*)(void*)> readable(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                        std::free);
  std::string name = readable ? readable.get() : mangled;
  name = name.substr(0, name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

}  // namespace ebb::detail
