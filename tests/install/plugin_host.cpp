// Loads, uses and closes the plugin that it is given, twice.

#include <dlfcn.h>

int main(int /*argc*/, char** argv) {
  for (int round = 0; round < 2; ++round) {
    void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (plugin == nullptr) return 1;
    const auto learns_xor = reinterpret_cast<bool (*)()>(dlsym(plugin, "learns_xor"));
    if (learns_xor == nullptr || !learns_xor()) return 2;
    dlclose(plugin);
  }
  return 0;
}
