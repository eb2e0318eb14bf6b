#pragma once

#include <cstdint>
#include <string>

namespace ebb {

/// Where a tensor lives and its operations run.
enum class Device : uint8_t { cpu, cuda };

/// CUDA where its backend is linked and usable, else the CPU.
Device default_device();

/// Frees the memory that the devices keep for reuse: the CPU's to malloc, and the GPU's to its driver.
void empty_cache();

/// Makes a run give the same bits every time, at some cost in speed on a GPU. The CPU always does.
void use_deterministic_algorithms(bool mode);
bool are_deterministic_algorithms_enabled();

/// "cpu" or "cuda".
std::string to_string(Device device);

}  // namespace ebb
