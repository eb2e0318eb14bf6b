#pragma once

#include <ebb/tensor/opencl/launch.hpp>
#include <ebb/tensor/primitives/map_ops.hpp>
#include <set>

namespace ebb::detail::opencl {

/// Writes one kernel for some maps and casts, whose values stay in registers.
class ChainWriter {
 public:
  /// A variable of the kernel, or else a constant, which takes the dtype of the link that uses it.
  struct Value {
    std::string name{};
    DType dtype = DType::boolean;
    Scalar constant = 0;
  };

  /// An `offset` is an expression in the position `i`, in the names that index() gives, and in those of walk().
  Value load(const Array& array, const std::string& offset);
  void store(const Array& array, const std::string& offset, const Value& value);
  /// Without an operation, it is a cast. The result is rounded to `dtype`.
  Value link(std::optional<MapOp> op, std::span<const Value> arguments, DType dtype);

  std::string index(int64_t value);
  /// Gives the offset of each operand.
  std::array<std::string, 4> walk(const Loop& loop);

  void launch(int64_t count);

 private:
  std::string new_name(std::string_view prefix) { return join({prefix, names_++}); }
  Value declare(DType dtype, const std::string& expression);
  std::string name_of(const Value& value, DType computed_in);

  Launch launch_{"chain"};
  std::string statements_;
  std::set<std::pair<MapOp, DType>> formulas_;
  int names_ = 0;
};

}  // namespace ebb::detail::opencl
