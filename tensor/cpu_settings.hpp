#pragma once

// How the CPU backend runs. The settings hold for all threads, and for Ebb alone.

#include <string>
#include <vector>

namespace ebb {

/// The most threads that one operation uses, from 1 to 1024. Results do not depend on it.
void set_num_threads(int count);
/// Defaults to OMP_NUM_THREADS, or else to the cores that the process may use, within its container's CPU quota.
int get_num_threads();

/// Those of "avx512", "avx2", "neon" and "baseline" that this machine runs, the fastest first.
std::vector<std::string> instruction_sets();
/// Defaults to the fastest. Results differ in their last bits from one set to another.
void set_instruction_set(const std::string& name);
std::string get_instruction_set();

}  // namespace ebb
