#pragma once

#include <ebb/tensor/device.hpp>
#include <optional>

namespace ebb::test {

/// A program's main() sets this for a device that is never the default, such as an OpenCL CPU.
inline std::optional<Device> chosen_device;

/// Where the tests run that every backend shares.
inline Device tested_device() { return chosen_device ? *chosen_device : default_device(); }

}  // namespace ebb::test
