#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/widening.hpp>

namespace ebb::detail::cpu {
namespace {

bool is_narrow(const Primitive& primitive, const Array* array) {
  return array != nullptr &&
         (is_half(array->dtype) || (element_size(array->dtype) == 1 && std::holds_alternative<Gemm>(primitive)));
}

/// `arrays`, with a wider copy in place of each narrow one.
ArrayList widen(const Primitive& primitive, ArrayList arrays, bool are_read, Workspace& workspace) {
  const auto count = std::ssize(arrays);
  const Array** list = workspace.reserve<const Array*>(count);
  Array* copies = workspace.reserve<Array>(count);
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Array* array = list[i] = arrays[i];
    if (!is_narrow(primitive, array)) continue;
    const DType dtype = is_half(array->dtype) ? DType::f32 : DType::i32;
    list[i] = std::construct_at(copies + i, reserve_array(workspace, dtype, array->shape, array->order()));
    if (are_read) copy(*array, *list[i]);
  }
  return std::span<const Array* const>(list, arrays.size());
}

void run_whole(const Primitive& primitive, const Operands& operands, Allocator& owner, WideKernel kernel) {
  Workspace copies(owner);
  const Operands wide{widen(primitive, operands.inputs, true, copies),
                      widen(primitive, operands.outputs, false, copies)};
  Workspace scratch(owner);
  kernel(primitive, wide, scratch);
  for (size_t i = 0; i < wide.outputs.size(); ++i) {
    if (wide.outputs[i] != operands.outputs[i]) copy(*wide.outputs[i], *operands.outputs[i]);
  }
}

int64_t factor_dim(const Gemm& gemm, int64_t dim, size_t input) {
  if (dim < -2 || input == Gemm::addend.index) return dim;
  const bool is_left = input == Gemm::a.index;
  if (dim != (is_left ? -2 : -1)) return 0;
  const bool is_transposed = is_left ? gemm.transposes_a : gemm.transposes_b;
  return is_transposed ? -3 - dim : dim;
}

/// The first result's dimension `dim`, which is negative, as one of an input. 0 if the input is needed whole.
/// None if the results along it depend on each other.
std::optional<int64_t> matching_dim(const Primitive& primitive, const Operands& operands, int64_t dim, size_t input) {
  if (const auto* gemm = std::get_if<Gemm>(&primitive)) return factor_dim(*gemm, dim, input);
  const int64_t rank = operands.outputs[0]->rank();
  const auto* scan = std::get_if<Scan>(&primitive);
  const bool is_apart = scan != nullptr && dim + rank != scan->dim;
  return is_apart && operands.outputs[0]->strides[dim] > 1 ? std::optional(dim) : std::nullopt;
}

/// The operands for a range of one dimension of the results.
class JobPart {
 public:
  JobPart(const Primitive& primitive, const Operands& whole, int64_t dim, Range range)
      : inputs_(whole.inputs.size()), outputs_(whole.outputs.size()) {
    for (size_t i = 0; i < inputs_ + outputs_; ++i) {
      const Array* array = i < inputs_ ? whole.inputs[i] : whole.outputs[i - inputs_];
      if (array == nullptr) continue;
      Array& own = arrays_.at(i) = *array;
      list_.at(i) = &own;
      const int64_t cut = i < inputs_ ? matching_dim(primitive, whole, dim, i).value_or(0) : dim;
      if (cut == 0 || cut < -own.rank() || own.shape[cut] == 1) continue;
      own.address = own.address_at(range.begin * own.strides[cut]);
      own.shape[cut] = range.size();
    }
  }

  Operands operands() const {
    const std::span<const Array* const> all(list_);
    return {all.first(inputs_), all.subspan(inputs_, outputs_)};
  }

 private:
  size_t inputs_, outputs_;
  std::array<Array, 6> arrays_;
  std::array<const Array*, 6> list_{};
};

int64_t narrow_elements(const Primitive& primitive, const Operands& operands) {
  int64_t count = 0;
  for (const ArrayList arrays : {operands.inputs, operands.outputs}) {
    for (const Array* array : arrays) count += is_narrow(primitive, array) ? array->numel() : 0;
  }
  return count;
}

/// Halves the job where that saves most, until it has at most `budget` narrow elements or nothing saves a fifth.
void run_in_parts(const Primitive& primitive, const Operands& operands, int64_t budget, Allocator& owner,
                  WideKernel kernel) {
  const Shape& shape = operands.outputs[0]->shape;
  const int64_t count = narrow_elements(primitive, operands);
  std::pair<int64_t, int64_t> best{count - count / 5, 0};  // the elements of a half, and its dimension
  for (int64_t dim = -shape.size(); dim < 0 && count > budget; ++dim) {
    if (shape[dim] < 2 || !matching_dim(primitive, operands, dim, 0)) continue;
    best = std::min(
        best, {narrow_elements(primitive, JobPart(primitive, operands, dim, {0, shape[dim] / 2}).operands()), dim});
  }
  const int64_t dim = best.second;
  if (dim == 0) return run_whole(primitive, operands, owner, kernel);
  for (const Range half : {Range{0, shape[dim] / 2}, Range{shape[dim] / 2, shape[dim]}})
    run_in_parts(primitive, JobPart(primitive, operands, dim, half).operands(), budget, owner, kernel);
}

}  // namespace

void run_on_wide_copies(const Primitive& primitive, const Operands& operands, Workspace& workspace, WideKernel kernel) {
  constexpr int64_t kCachedElements = 200'000;
  run_in_parts(primitive, {operands.inputs, operands.outputs}, kCachedElements, workspace.owner(), kernel);
  if (operands.epilogue != nullptr) operands.epilogue->run_all();
}

}  // namespace ebb::detail::cpu
