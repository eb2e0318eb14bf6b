#include <cstdlib>
#include <ebb/tensor/core/cache_folder.hpp>

namespace ebb::detail {

std::filesystem::path user_cache_folder() {
  for (const auto& [variable, below] : {std::pair("XDG_CACHE_HOME", "ebb"), {"HOME", ".cache/ebb"}}) {
    const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): Ebb sets none
    if (value != nullptr && value[0] == '/') return std::filesystem::path(value) / below;
  }
  return {};
}

}  // namespace ebb::detail
