#include <ebb/tensor/opencl/chain_writer.hpp>
#include <ebb/tensor/opencl/formulas.hpp>

namespace ebb::detail::opencl {

ChainWriter::Value ChainWriter::declare(DType dtype, const std::string& expression) {
  const std::string name = new_name("value");
  statements_ += join({"const ", type_name(dtype), " ", name, " = ", expression, "; "});
  return {name, dtype};
}

std::string ChainWriter::name_of(const Value& value, DType computed_in) {
  if (!value.name.empty()) return value.name;
  std::string name = new_name("number");
  launch_.number(name, computed_in, value.constant);
  return name;
}

ChainWriter::Value ChainWriter::load(const Array& array, const std::string& offset) {
  const std::string name = new_name("source");
  launch_.array(name, array);
  return declare(array.dtype, join({name, "(", offset, ")"}));
}

void ChainWriter::store(const Array& array, const std::string& offset, const Value& value) {
  const std::string name = new_name("result");
  launch_.array(name, array);
  statements_ += join({"store_", name, "(", offset, ", ", value.name, "); "});
}

ChainWriter::Value ChainWriter::link(std::optional<MapOp> op, std::span<const Value> arguments, DType dtype) {
  context().check_dtype(dtype);
  DType own = !op && arguments[0].name.empty() ? compute_dtype(dtype) : DType::i64;
  for (const Value& argument : arguments) own = promote_types(own, compute_dtype(argument.dtype));
  std::string result = name_of(arguments[0], own);
  if (op) {
    formulas_.emplace(*op, own);
    for (size_t i = 1; i < kMaxArity; ++i)
      result += join({", ", i < arguments.size() ? name_of(arguments[i], own) : "0"});
    result = declare(own, join({formula_name(*op, own), "(", result, ")"})).name;
  }
  const bool is_cut = !is_integral(own) && is_integral(dtype) && dtype != DType::boolean;
  return declare(dtype, join({"to_", dtype, is_cut ? "(WHOLE(" : "((", result, "))"}));
}

std::string ChainWriter::index(int64_t value) {
  std::string name = new_name("size");
  launch_.index(name, value);
  return name;
}

std::array<std::string, 4> ChainWriter::walk(const Loop& loop) {
  std::array<std::string, 4> offsets;
  const bool is_plain = loop.depth() == 1 && std::ranges::max(loop.strides(0)) <= 1;
  for (size_t i = 0; i < offsets.size(); ++i)
    offsets.at(i) = is_plain ? join({loop.strides(0).at(i), " * i"}) : join({"at.of[", i, "]"});
  if (is_plain) return offsets;
  launch_.walk("elements", loop);
  statements_ += join({"const Offsets at = walk_to_depth(&elements, ", loop.depth(), ", i); "});
  return offsets;
}

void ChainWriter::launch(int64_t count) {
  const auto write_formulas = [&] {
    std::string text;
    for (const auto& [op, dtype] : formulas_) text += formula_source(op, dtype);
    return text;
  };
  launch_.define("STATEMENTS", statements_).helpers(write_formulas).for_each(count);
}

}  // namespace ebb::detail::opencl
