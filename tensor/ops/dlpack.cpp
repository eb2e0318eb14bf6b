#include <dlpack/dlpack.h>

#include <algorithm>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/dlpack.hpp>

namespace ebb {

using namespace detail;

namespace {

DLDataType type_of(DType dtype) {
  constexpr uint8_t kBool = 6;  // kDLBool, from DLPack 0.8 on
  constexpr std::array<uint8_t, 6> kCodes{kBool, kDLInt, kDLUInt, kDLFloat, kDLBfloat, kDLComplex};  // by NumberKind
  return {kCodes.at(static_cast<size_t>(info(dtype).kind)), static_cast<uint8_t>(8 * element_size(dtype)), 1};
}

DType dtype_for(DLDataType type) {
  for (const DTypeInfo& row : kDTypes) {
    const DLDataType own = type_of(row.dtype);
    if (type.code == own.code && type.bits == own.bits && type.lanes == 1) return row.dtype;
  }
  check(type.lanes == 1, "from_dlpack", "Ebb has no dtype for vectors of ", type.lanes, " lanes");
  if (type.code == kDLInt || type.code == kDLUInt)
    fail("from_dlpack", "Ebb has no dtype for ", type.code == kDLInt ? "int" : "uint", int{type.bits});
  fail("from_dlpack", "Ebb has no dtype for the code ", int{type.code}, " with ", int{type.bits}, " bits");
}

Device device_for(DLDevice device) {
  const int type = device.device_type;
  for (const DeviceKindInfo& kind : kDeviceKinds) {
    if (type != 0 && std::ranges::count(kind.dlpack_types, type) > 0)
      return {kind.current, kind.has_several ? device.device_id : 0};
  }
  fail("from_dlpack", "Ebb has no device of the type ", type);
}

/// A stride that is never taken may be anything.
Strides forward_strides(const Shape& shape, Strides strides) {
  for (int64_t dim = 0; dim < shape.size(); ++dim) {
    check(strides[dim] >= 0 || shape[dim] <= 1, "from_dlpack", "the strides cannot be negative, got ", strides);
    strides[dim] = std::max<int64_t>(strides[dim], 0);
  }
  return strides;
}

struct Loan {
  DLManagedTensor managed;
  Tensor tensor;
  Shape shape;
  Strides strides;
};

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& tensor) {
  refuse_while_frozen("to_dlpack", "return the tensor, and share it outside");
  void* data = tensor.data_ptr();
  const DLDevice device{static_cast<DLDeviceType>(info(tensor.device().kind()).dlpack_types[0]),
                        tensor.device().index()};
  auto* loan = new Loan{{}, tensor.detach(), tensor.shape(), tensor.strides()};
  loan->managed = {{data, device, static_cast<int>(tensor.dim()), type_of(tensor.dtype()), loan->shape.begin(),
                    loan->strides.begin(), 0},
                   loan,
                   [](DLManagedTensor* self) { delete static_cast<Loan*>(self->manager_ctx); }};
  return &loan->managed;
}

Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) fail("from_dlpack", "the pointer is null");
  refuse_while_frozen("from_dlpack", "call it outside, and pass the tensor as an argument");
  const DLTensor& given = managed->dl_tensor;
  check(given.ndim >= 0 && given.ndim <= kMaxRank, "from_dlpack", "a tensor has at most 8 dimensions, got ",
        given.ndim);
  const auto list = [&](const int64_t* values) { return IntList(std::span(values, static_cast<size_t>(given.ndim))); };
  const DType dtype = dtype_for(given.dtype);
  std::byte* data = given.data != nullptr ? static_cast<std::byte*>(given.data) + given.byte_offset : nullptr;
  const auto alignment = static_cast<uintptr_t>(element_size(part_dtype(dtype)));
  check(reinterpret_cast<uintptr_t>(data) % alignment == 0, "from_dlpack", "the elements are not aligned");
  const Shape shape = list(given.shape);
  const Tensor borrowed =
      borrow(data, dtype, shape,
             {given.strides != nullptr ? std::optional(forward_strides(shape, list(given.strides))) : std::nullopt,
              device_for(given.device)});
  const auto give_back = [managed, storage = impl(borrowed).storage](Storage* /*same*/) {
    if (managed->deleter == nullptr) return;
    backend(storage->device()).wait_for_queue();  // the owner knows nothing of the kernels that Ebb has queued
    managed->deleter(managed);
  };
  return make_tensor(array(borrowed), std::shared_ptr<Storage>(impl(borrowed).storage.get(), give_back));
}

}  // namespace ebb
