#pragma once

#include <ebb/tensor/opencl/devices.hpp>
#include <functional>
#include <unordered_map>

namespace ebb::detail::opencl {

/// The text of kernels/`name`.cl. The build defines this.
std::string_view kernel_file(std::string_view name);

struct KernelSource {
  /// Of its file.
  std::string_view name;
  /// Its macros, of which one has the name and the parameters. They tell it from all other kernels.
  std::string preamble{};
  /// Writes what comes just before the file, if anything.
  std::function<std::string()> helpers{};
};

struct CompiledKernel {
  cl::Kernel kernel;
  int64_t group_size;
};

/// The kernels of one device, each compiled when it is first needed.
class Programs {
 public:
  Programs(const Properties& device, const cl::Context& context) : device_(device), context_(context) {}

  CompiledKernel& get(const KernelSource& source, int64_t largest_group);

 private:
  CompiledKernel compile(const KernelSource& source, int64_t group_size) const;
  cl::Kernel build(std::string_view name, const std::string& source) const;

  const Properties& device_;
  const cl::Context& context_;
  std::unordered_map<std::string, CompiledKernel> kernels_;  // by preamble
};

}  // namespace ebb::detail::opencl
