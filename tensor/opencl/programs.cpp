#include <bit>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/opencl/binaries.hpp>
#include <ebb/tensor/opencl/programs.hpp>

namespace ebb::detail::opencl {

CompiledKernel& Programs::get(const KernelSource& source, int64_t largest_group) {
  if (const auto found = kernels_.find(source.preamble); found != kernels_.end()) return found->second;
  return kernels_.emplace(source.preamble, compile(source, std::min(largest_group, device_.group_size))).first->second;
}

/// Only a compiled kernel tells whether its registers allow a work-group of that size.
CompiledKernel Programs::compile(const KernelSource& source, int64_t group_size) const {
  const std::string text =
      join({"#define HAS_F64 ", int{device_.has_f64}, "\n", source.preamble, kernel_file("common"),
            kernel_file("teams"), source.helpers ? source.helpers() : "", kernel_file(source.name)});
  for (;;) {
    const cl::Kernel kernel = build(source.name, join({"#define GROUP ", group_size, "\n", text}));
    const size_t allowed = kernel.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(device_.handle);
    if (group_size == 1 || std::cmp_less_equal(group_size, allowed)) return {kernel, group_size};
    group_size = static_cast<int64_t>(std::bit_floor(std::max<size_t>(allowed, 1)));
  }
}

cl::Kernel Programs::build(std::string_view name, const std::string& source) const {
  const std::string entry = join({"ebb_", name});
  // Without -w, some drivers print their warnings.
  const std::string options =
      join({"-cl-std=CL1.2 -w", device_.can_round_exactly ? " -cl-fp32-correctly-rounded-divide-sqrt" : ""});
  const CachedBinary cached(join({device_.driver, "\n", device_.name, "\n", options, "\n", source}));
  if (const std::optional<Binary> binary = cached.load()) {
    try {
      const cl::Program program(context_, {device_.handle}, {*binary});
      program.build(options.c_str());
      return {program, entry.c_str()};
    } catch (const cl::Error&) {  // NOLINT(bugprone-empty-catch): a changed driver may keep its version's name
    }
  }
  const cl::Program program(context_, source);
  try {
    program.build(options.c_str());
  } catch (const cl::BuildError& error) {
    if (error.err() != CL_BUILD_PROGRAM_FAILURE) throw;
    fail(device_.title, "the driver cannot compile the kernel ", name, ":\n",
         program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device_.handle));
  }
  try {
    if (cached.is_kept()) cached.save(program.getInfo<CL_PROGRAM_BINARIES>().at(0));
  } catch (const cl::Error&) {  // NOLINT(bugprone-empty-catch): the kernel runs without a binary too
  }
  return {program, entry.c_str()};
}

}  // namespace ebb::detail::opencl
