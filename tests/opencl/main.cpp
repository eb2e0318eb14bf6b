#include <gtest/gtest.h>

#include <algorithm>
#include <ebb/ebb.hpp>
#include <iostream>
#include <span>

#include "opencl/spy.hpp"
#include "support/device.hpp"

namespace {

constexpr std::string_view kUsage = R"(Options besides GoogleTest's:
  --device=opencl:N   by default the first with f64, or else the first
  --gpu               takes the first device, and skips all tests unless that is a GPU
  --uncached          gives each tensor a new buffer, and releases none
  --phone             has the device pretend to be a small GPU without f64
  --long-indices      gives each kernel the indices of 64 bits that only huge arrays get
  --twice             lists each device twice
  --drop=TEXT         takes the last line with that text out of each kernel
)";

constexpr const char* kSuitesWithoutF64 =
    "WithoutF64*:EachKernel.*:OpenclSteps.*:OpenclDevice.*:KernelCache.*:Training.*:Faults.*:GpuModels.*:GpuOnnx.*";

}  // namespace

int main(int argc, char** argv) try {
  using namespace ebb;
  constexpr int kSkipped = 77;
  testing::InitGoogleTest(&argc, argv);
  std::optional<Device> named;
  bool needs_gpu = false;
  for (const std::string_view option : std::span(argv + 1, argv + argc)) {
    const std::string_view value = option.substr(option.find('=') + 1);
    if (option.starts_with("--device=")) {
      named = Device(value);
    } else if (option.starts_with("--drop=")) {
      test::spy().dropped_line = value;
    } else if (option == "--gpu") {
      needs_gpu = true;
    } else if (option == "--uncached") {
      opencl::set_memory_caching(false);
      test::spy().keeps_buffers = true;
    } else if (option == "--phone") {
      test::spy().pretends_to_be_a_phone = true;
    } else if (option == "--long-indices") {
      test::spy().widens_indices = true;
    } else if (option == "--twice") {
      test::spy().doubles_devices = true;
    } else {
      std::cout << kUsage;
      return 2;
    }
  }
  const std::vector<opencl::DeviceInfo> devices = opencl::devices();
  const auto with_f64 = std::ranges::find_if(devices, &opencl::DeviceInfo::has_f64);
  const Device device =
      named.value_or(needs_gpu || with_f64 == devices.end() ? Device(Device::opencl, 0) : with_f64->device);
  if (devices.empty() || (needs_gpu && !devices.at(device.index()).is_gpu)) {
    std::cout << "skipped: there is no OpenCL " << (needs_gpu ? "GPU" : "device") << '\n';
    return kSkipped;
  }
  opencl::set_device(device.index());
  opencl::set_kernel_cache({});  // on PoCL, saving a kernel takes as long as compiling it
  test::chosen_device = device;
  const opencl::DeviceInfo& info = devices.at(device.index());
  if (!info.has_f64 && GTEST_FLAG_GET(filter) == "*") GTEST_FLAG_SET(filter, kSuitesWithoutF64);
  std::cout << "OpenCL device: " << info.name << ", on " << info.driver << (info.has_f64 ? "" : ", without f64")
            << '\n';
  return RUN_ALL_TESTS();
} catch (const std::exception& error) {
  std::cout << "error: " << error.what() << '\n';
  return 1;
}
