#pragma once

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/opencl/context.hpp>
#include <ebb/tensor/opencl/teams.hpp>
#include <ebb/tensor/scalar.hpp>

namespace ebb::detail::opencl {

/// What elements of a dtype are computed in, as on the CPU: i64, f32 or f64.
DType compute_dtype(DType dtype);
/// OpenCL C's name for compute_dtype().
std::string_view type_name(DType dtype);

/// Queues one kernel. It passes the arguments by name, and writes the kernel's list of parameters from them. So what
/// the kernel's file sees is said below. Each different list, with its dtypes and macros, is compiled once.
class Launch {
 public:
  /// Of kernels/`name`.cl.
  explicit Launch(std::string_view name);

  /// `name(offset)` reads an element, and `store_name(offset, value)` writes one. `has_name` is 0 if it is absent.
  Launch& array(std::string_view name, const Array* array);
  Launch& array(std::string_view name, const Array& own) { return array(name, &own); }
  /// Only `name_data`, which points to the first byte, and `name_dtype`. One kernel then serves all dtypes.
  Launch& any_array(std::string_view name, const Array* array);
  /// An `Index`, which has 32 bits unless one of them or an array is too large.
  Launch& index(std::string_view name, int64_t value);
  /// Of the type that `dtype` is computed in.
  Launch& number(std::string_view name, DType dtype, Scalar value);
  /// A `Walk`.
  Launch& walk(std::string_view name, const Loop& loop);
  /// Lets the kernel call REPORT().
  Launch& reports(const FaultSite& site);
  /// A macro.
  Launch& define(std::string_view name, const Text& value);
  /// The type `V`, as which a kernel holds elements of `dtype`.
  Launch& computes_in(DType dtype);
  /// Source that goes before the file. It is written only for the compiler, so it must follow from the macros.
  Launch& helpers(std::function<std::string()> write);

  /// With a work-item for each of `count` positions, and some more.
  void for_each(int64_t count);
  /// The kernel finds its place as THIS_TEAM.
  void in_teams(const Teams& teams);
  /// `count` gives the number of work-groups from their size.
  void in_groups(const std::function<int64_t(int64_t)>& count, int64_t largest_group = INT64_MAX);

 private:
  struct Argument {
    size_t offset, size;  // within the values
    bool is_index;
  };

  template <class T>
  void add(std::string_view type, std::string_view name, std::string_view suffix, const T& value);
  void add_memory(std::string_view name, const Array& array);
  void note_size(int64_t size);

  KernelSource source_;
  std::string parameters_;
  std::vector<std::byte> values_;
  std::vector<Argument> arguments_;
  bool has_long_indices_ = false;
};

}  // namespace ebb::detail::opencl
