#pragma once

// The test program defines some of OpenCL's functions itself, and passes their calls on to the loader. So it can count
// Ebb's calls, make them fail, and have the device pretend to be another.

#include <map>
#include <set>
#include <string>

namespace ebb::test {

struct Spy {
  // These must be set before the first use of a device.
  /// A GPU without f64 and without 64-bit atomics, with 256 MiB, and with work-groups of 64 of which kernels get 32.
  bool pretends_to_be_a_phone = false;
  /// Lists each device twice.
  bool doubles_devices = false;
  /// Compiles each kernel with indices of 64 bits, and widens its arguments to fit.
  bool widens_indices = false;
  /// Oclgrind 21.10 takes a new buffer for uninitialized if it has the number of a released one.
  bool keeps_buffers = false;
  /// Each kernel loses the last line that has this text.
  std::string dropped_line;

  /// By the function's name. A blocking read or write, and a wait for an unfinished event, also count as "wait".
  std::map<std::string, int> calls;
  /// The next call of this function fails with the status.
  std::string failing_call;
  int failing_status = 0;
  /// The names of the kernels that have been compiled.
  std::set<std::string> kernels;
  /// Of the last program that was built from source.
  std::string last_source;
};

Spy& spy();

}  // namespace ebb::test
