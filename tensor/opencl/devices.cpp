#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/opencl/devices.hpp>

namespace ebb::detail::opencl {
namespace {

struct Survey {
  std::vector<Properties> devices;
  std::string objections;  // to the drivers and devices that are left out
};

/// From "OpenCL C 1.2 and more", as 12.
int language_version(std::string_view text) {
  text.remove_prefix(std::min(text.size(), std::string_view("OpenCL C ").size()));
  double version = 0;
  std::from_chars(text.begin(), text.end(), version);
  return static_cast<int>(std::lround(10 * version));
}

bool has_extension(const cl::Device& device, std::string_view name) {
  return join({" ", device.getInfo<CL_DEVICE_EXTENSIONS>(), " "}).find(join({" ", name, " "})) != std::string::npos;
}

std::string_view objection_to(const cl::Device& device) {
  if (device.getInfo<CL_DEVICE_AVAILABLE>() == CL_FALSE) return "is not available";
  if (device.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() == CL_FALSE) return "has no compiler";
  if (language_version(device.getInfo<CL_DEVICE_OPENCL_C_VERSION>()) < 12) return "lacks OpenCL 1.2";
  if (device.getInfo<CL_DEVICE_ENDIAN_LITTLE>() == CL_FALSE) return "is big-endian";
  // A device with the embedded profile may have less than the full one promises.
  if (device.getInfo<CL_DEVICE_MAX_PARAMETER_SIZE>() < 1024) return "takes less than 1 KiB of arguments";
  if (device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>() < 32768) return "has less than 32 KiB of local memory";
  const bool has_longs =
      device.getInfo<CL_DEVICE_PROFILE>() == "FULL_PROFILE" || has_extension(device, "cles_khr_int64");
  return has_longs ? "" : "lacks 64-bit integers";
}

Properties properties_of(const cl::Platform& platform, const cl::Device& device) {
  constexpr size_t kLargestGroup = 256;  // larger ones gain nothing, and some drivers allow them only to light kernels
  Properties own;
  own.handle = device;
  own.name = device.getInfo<CL_DEVICE_NAME>();
  own.driver = join({platform.getInfo<CL_PLATFORM_NAME>(), " ", device.getInfo<CL_DRIVER_VERSION>()});
  own.is_gpu = (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0;
  own.has_f64 = has_extension(device, "cl_khr_fp64");
  own.memory_bytes = static_cast<int64_t>(device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>());
  own.group_size =
      static_cast<int64_t>(std::bit_floor(std::min({kLargestGroup, device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(),
                                                    device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>().at(0)})));
  own.busy_groups = int64_t{8} * device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>();
  own.largest_buffer = static_cast<int64_t>(device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>());
  cl_bool shares_memory = CL_FALSE;
  device.getInfo(CL_DEVICE_HOST_UNIFIED_MEMORY, &shares_memory);
  own.shares_memory = shares_memory != CL_FALSE;
  own.has_long_atomics = has_extension(device, "cl_khr_int64_base_atomics");
  own.can_round_exactly = (device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  return own;
}

/// A broken driver or device must not hide the others, nor keep a program from using the CPU.
void note_failure(Survey& survey, const std::function<void()>& ask) try { ask(); } catch (const cl::Error& error) {
  if (error.err() != CL_PLATFORM_NOT_FOUND_KHR)
    append_item(survey.objections, {error.what(), " fails with the status ", error.err()});
}

void add_device(const cl::Platform& platform, const cl::Device& device, Survey& survey) {
  if (const std::string_view objection = objection_to(device); objection.empty()) {
    survey.devices.push_back(properties_of(platform, device));
  } else {
    append_item(survey.objections, {device.getInfo<CL_DEVICE_NAME>(), " ", objection});
  }
}

Survey take_survey() {
  Survey survey;
  std::vector<cl::Platform> platforms;
  note_failure(survey, [&] { cl::Platform::get(&platforms); });
  if (platforms.empty() && survey.objections.empty()) survey.objections = "no OpenCL driver is installed";
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    note_failure(survey, [&] { platform.getDevices(CL_DEVICE_TYPE_ALL, &devices); });
    for (const cl::Device& device : devices) note_failure(survey, [&] { add_device(platform, device, survey); });
  }
  std::ranges::stable_sort(survey.devices, {},
                           [](const Properties& own) { return std::pair(!own.is_gpu, own.shares_memory); });
  for (int index = 0; Properties & own : survey.devices) {
    own.device = Device(Device::opencl, index++);
    own.title = join({own.device, " (", own.name, ")"});
  }
  return survey;
}

const Survey& survey() {
  static const auto* once = new Survey(take_survey());  // never destroyed, since the drivers may go first
  return *once;
}

}  // namespace

const std::vector<Properties>& all_devices() { return survey().devices; }

const Properties& device_at(int index) {
  const auto& [devices, objections] = survey();
  if (devices.empty())
    fail("opencl", "there is no device to use: ", objections.empty() ? "the OpenCL drivers find none" : objections);
  if (index < 0 || index >= std::ssize(devices)) {
    std::string titles;
    for (const Properties& own : devices) append_item(titles, {own.title});
    fail("opencl", "there is no device ", index, "; this machine has ", titles);
  }
  return devices[static_cast<size_t>(index)];
}

}  // namespace ebb::detail::opencl
