#include <cstring>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/opencl/launch.hpp>

namespace ebb::detail::opencl {
namespace {

/// As in kernels/common.cl.
struct Walk {
  int64_t depth;
  std::array<int64_t, kMaxRank> sizes;
  std::array<Offsets, kMaxRank> strides;
};

static_assert(sizeof(Walk) == sizeof(cl_long) * (1 + 8 + 8 * 4));

template <class... Parts>
void append(std::string& text, const Parts&... parts) {
  ((text += parts), ...);
}

}  // namespace

DType compute_dtype(DType dtype) { return is_integral(dtype) ? DType::i64 : widened(dtype); }

std::string_view type_name(DType dtype) {
  if (is_integral(dtype)) return "long";
  return dtype == DType::f64 ? "double" : "float";
}

Launch::Launch(std::string_view name) : source_{name} {}

template <class T>
void Launch::add(std::string_view type, std::string_view name, std::string_view suffix, const T& value) {
  append(parameters_, parameters_.empty() ? "" : ", ", type, " ", name, suffix);
  const auto bytes = std::as_bytes(std::span(&value, 1));
  arguments_.push_back({values_.size(), bytes.size(), type == "Index"});
  values_.insert(values_.end(), bytes.begin(), bytes.end());
}

/// There is room to spare, since kernels count a little past their last element.
void Launch::note_size(int64_t size) { has_long_indices_ |= std::abs(size) >= int64_t{1} << 30; }

void Launch::add_memory(std::string_view name, const Array& array) {
  context().check_dtype(array.dtype);
  note_size(Extent(array).bytes() / element_size(array.dtype));
  add("global uchar*", name, "_buffer", buffer_of(array.address));
  add("long", name, "_start", array.address.offset);
  append(source_.preamble, "#define ", name, "_data (", name, "_buffer + ", name, "_start)\n");
}

Launch& Launch::array(std::string_view name, const Array* array) {
  append(source_.preamble, "#define has_", name, array != nullptr ? " 1\n" : " 0\n");
  if (array == nullptr) return *this;
  add_memory(name, *array);
  const std::string_view dtype = info(array->dtype).name;
  append(source_.preamble, "#define ", name, "(i) load_", dtype, "(", name, "_data, i)\n");
  append(source_.preamble, "#define store_", name, "(i, x) store_", dtype, "(", name, "_data, i, x)\n");
  return *this;
}

Launch& Launch::any_array(std::string_view name, const Array* array) {
  add_memory(name, array != nullptr ? *array : Array());
  add("int", name, "_dtype", array != nullptr ? static_cast<cl_int>(array->dtype) : -1);
  return *this;
}

Launch& Launch::index(std::string_view name, int64_t value) {
  note_size(value);
  add("Index", name, "", value);
  return *this;
}

Launch& Launch::number(std::string_view name, DType dtype, Scalar value) {
  visit_dtype(compute_dtype(dtype), [&]<class T>(T) { add(type_name(dtype), name, "", scalar_as<T>(value)); });
  return *this;
}

Launch& Launch::walk(std::string_view name, const Loop& loop) {
  Walk walk{static_cast<int64_t>(loop.depth()), {}, {}};
  for (size_t level = 0; level < loop.depth(); ++level) {
    walk.sizes.at(level) = loop.size(level);
    walk.strides.at(level) = loop.strides(level);
  }
  note_size(loop.count());
  add("Walk", name, "", walk);
  return *this;
}

Launch& Launch::reports(const FaultSite& site) {
  decltype(Fault::site) words{};
  std::memcpy(words.data(), &site, sizeof(site));
  add("global Fault*", "fault", "", buffer_of(context().fault()));
  add("Site", "site", "", words);
  return *this;
}

Launch& Launch::define(std::string_view name, const Text& value) {
  append(source_.preamble, "#define ", name, " ", value.str(), "\n");
  return *this;
}

Launch& Launch::computes_in(DType dtype) {
  context().check_dtype(dtype);
  return define("V", type_name(dtype)).define("V_IS_INTEGER", int{is_integral(dtype)});
}

Launch& Launch::helpers(std::function<std::string()> write) {
  source_.helpers = std::move(write);
  return *this;
}

void Launch::for_each(int64_t count) {
  index("count", count).in_groups([&](int64_t group) { return ceil_div(count, group); });
}

void Launch::in_teams(const Teams& teams) {
  index("line_count", teams.lines).index("line_length", teams.length).index("part_count", teams.parts);
  index("team_size", teams.size).index("teams_lie_across", teams.lie == Teams::Lie::across ? 1 : 0);
  note_size(teams.lines * teams.parts);
  in_groups([&](int64_t group) { return teams.parts * ceil_div(teams.lines, group / std::min(teams.size, group)); });
}

void Launch::in_groups(const std::function<int64_t(int64_t)>& count, int64_t largest_group) {
  append(source_.preamble, "#define Index ", has_long_indices_ ? "long" : "int", "\n#define ENTRY ebb_", source_.name,
         "(", parameters_, ")\n");
  CompiledKernel& compiled = context().programs.get(source_, largest_group);
  cl::Kernel& kernel = compiled.kernel;
  const int64_t group_size = compiled.group_size;
  const int64_t groups = count(group_size);
  if (groups == 0) return;
  for (cl_uint position = 0; const auto& [offset, size, is_index] : arguments_)
    kernel.setArg(position++, is_index && !has_long_indices_ ? sizeof(cl_int) : size, &values_[offset]);
  context().enqueue([&] {
    context().queue.enqueueNDRangeKernel(kernel, cl::NullRange, static_cast<size_t>(groups * group_size),
                                         static_cast<size_t>(group_size));
  });
}

}  // namespace ebb::detail::opencl
