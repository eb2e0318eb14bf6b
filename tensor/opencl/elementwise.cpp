#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/opencl/chain_writer.hpp>
#include <ebb/tensor/opencl/formulas.hpp>
#include <ebb/tensor/opencl/kernels.hpp>

namespace ebb::detail::opencl {
namespace {

/// A Fill, a Copy or a Map.
struct Elementwise {
  size_t arity() const { return op ? info(*op).arity : 1; }

  std::optional<MapOp> op;
  DType dtype;  // that it computes in
  Scalar constant;
  std::array<const Array*, kMaxArity> arguments;
  const Array& result;
};

std::string write_apply(DType dtype, bool are_common) {
  std::string text;
  std::string cases;
  for (const DTypeInfo& row : kDTypes)
    text += join({"#define dtype_", row.name, " ", static_cast<int>(row.dtype), "\n"});
  for (const MapInfo& row : kMapOps) {
    const std::string formula = is_common(row.op) == are_common ? formula_source(row.op, dtype) : "";
    text += formula;
    if (!formula.empty())
      cases += join({"case ", static_cast<int>(row.op), ": return ", formula_name(row.op, dtype), "(a, b, c);\n"});
  }
  return join({text, "static V apply(int op, V a, V b, V c) {\nswitch (op) {\n", cases, "}\nreturn a;\n}\n"});
}

void run_in_shared_kernel(const Elementwise& work, const Loop& loop) {
  const bool are_common = !work.op || is_common(*work.op);
  Launch("map")
      .computes_in(work.dtype)
      .define("HAS_COMMON_FORMULAS", int{are_common})  // tells the two kernels apart
      .helpers([&] { return write_apply(work.dtype, are_common); })
      .index("op", work.op ? static_cast<int>(*work.op) : -1)
      .number("number", work.dtype, work.constant)
      .any_array("first", work.arguments[0])
      .any_array("second", work.arguments[1])
      .any_array("third", work.arguments[2])
      .any_array("result", &work.result)
      .walk("elements", loop)
      .for_each(loop.count());
}

void run_in_own_kernel(const Elementwise& work, const Loop& loop) {
  ChainWriter writer;
  const auto offsets = writer.walk(loop);
  std::vector<ChainWriter::Value> values(work.arity(), {.constant = work.constant});
  for (size_t i = 0; i < values.size(); ++i) {
    if (const Array* argument = work.arguments.at(i)) values[i] = writer.load(*argument, offsets.at(i));
  }
  writer.store(work.result, offsets[kMaxArity], writer.link(work.op, values, work.result.dtype));
  writer.launch(loop.count());
}

/// False if the copy is no transposition, or one of too narrow a matrix.
bool transpose_in_tiles(const Array& source, const Array& result) {
  constexpr int64_t kTile = 32;
  const Loop loop(result.shape, result.order(), {source.strides_for(result.shape), result.strides});
  const size_t across = transposed_level(loop, kTile / 2);
  if (across == 0 || is_integral(source.dtype) != is_integral(result.dtype)) return false;
  Loop matrices;
  for (size_t level = 1; level < loop.depth(); ++level) {
    if (level != across) matrices.nest(loop.size(level), loop.strides(level));
  }
  const int64_t rows = loop.size(0);
  const int64_t columns = loop.size(across);
  Launch("transpose")
      .computes_in(source.dtype)
      .define("TILE", kTile)
      .array("source", source)
      .array("result", result)
      .index("rows", rows)
      .index("columns", columns)
      .index("row_stride", loop.strides(0)[0])
      .index("column_stride", loop.strides(across)[1])
      .walk("matrices", matrices)
      .in_groups([&](int64_t) { return matrices.count() * ceil_div(rows, kTile) * ceil_div(columns, kTile); });
  return true;
}

void run_elementwise(const Elementwise& work) {
  // Below this, the launch takes longer than the work. So a few kernels serve all, and each new case compiles nothing.
  constexpr int64_t kLeastForOwnKernel = 8192;
  const Array& result = work.result;
  if (result.numel() == 0) return;
  const auto strides = [&](size_t i) {
    return (work.arguments.at(i) != nullptr ? *work.arguments.at(i) : Array()).strides_for(result.shape);
  };
  const Loop loop(result.shape, result.order(), {strides(0), strides(1), strides(2), result.strides});
  if (loop.count() < kLeastForOwnKernel) return run_in_shared_kernel(work, loop);
  const bool is_copy = !work.op && work.arguments[0] != nullptr;
  if (!is_copy || !transpose_in_tiles(*work.arguments[0], result)) run_in_own_kernel(work, loop);
}

std::string offset_with_gaps(ChainWriter& writer, const std::optional<Chain::Gaps>& gaps) {
  if (!gaps) return "i";
  const std::string length = writer.index(gaps->length);
  return join({"i / ", length, " * ", writer.index(gaps->stride), " + i % ", length});
}

std::string offset_in_source(ChainWriter& writer, const Chain::Source& source, int64_t count) {
  const auto [repeat, period] = source.pattern;
  if (source.gaps || period == count) return offset_with_gaps(writer, source.gaps);
  if (period == 1) return "0";
  const std::string turn = repeat == 1 ? "i" : join({"i / ", writer.index(repeat)});
  return repeat * period == count ? turn : join({turn, " % ", writer.index(period)});
}

}  // namespace

void fill(Scalar value, const Array& destination) {
  const auto as_stored = [&]<class T>(T) -> Scalar {
    return convert<std::conditional_t<std::integral<T>, int64_t, double>>(scalar_as<T>(value));
  };
  run_elementwise({{}, destination.dtype, visit_dtype(destination.dtype, as_stored), {}, destination});
}

void copy(const Array& source, const Array& destination) {
  run_elementwise({{}, source.dtype, 0, {&source}, destination});
}

void run(const Fill& primitive, const Operands& operands, Workspace& /*workspace*/) {
  fill(primitive.value, operands[Fill::result]);
}

void run(const Copy& /*primitive*/, const Operands& operands, Workspace& /*workspace*/) {
  copy(operands[Copy::source], operands[Copy::result]);
}

void run(const Map& map, const Operands& operands, Workspace& /*workspace*/) {
  const auto argument = [&](size_t i) { return operands[Map::argument(i)]; };
  run_elementwise({map.op, map.dtype, map.constant, {argument(0), argument(1), argument(2)}, operands[Map::result]});
}

void run(const Chain& chain, const Operands& operands, Workspace& /*workspace*/) {
  ChainWriter writer;
  std::vector<ChainWriter::Value> values(Chain::kMaxSources);
  for (size_t i = 0; i < chain.sources.size(); ++i) {
    const Chain::Source& source = chain.sources[i];
    values[i].constant = source.constant;
    if (const Array* array = operands.inputs[i])
      values[i] = writer.load(*array, offset_in_source(writer, source, chain.count));
  }
  for (size_t i = 0; i < chain.links.size(); ++i) {
    const Chain::Link& link = chain.links[i];
    std::vector<ChainWriter::Value> arguments;
    for (const size_t slot : std::span(link.operands).first(link.op ? info(*link.op).arity : 1))
      arguments.push_back(values[slot]);
    values.push_back(writer.link(link.op, arguments, link.dtype));
    if (const Array* result = operands.outputs[i])
      writer.store(*result, offset_with_gaps(writer, link.gaps), values.back());
  }
  writer.launch(chain.count);
}

}  // namespace ebb::detail::opencl
