#pragma once

#include <ebb/tensor/core/storage.hpp>
#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail {

/// Gathers the operands for one run of a kernel outside a plan. Most calls need no allocation for that.
class KernelCall {
 public:
  KernelCall(size_t inputs, size_t outputs);
  KernelCall(const KernelCall&) = delete;
  KernelCall& operator=(const KernelCall&) = delete;
  ~KernelCall() = default;

  /// The inputs come first. The address of `view` counts from the start of `storage`.
  void add(const Array& view, Storage& storage, bool keeps_packed = false) {
    Array* own = std::construct_at(arrays_ + added_, view);
    own->address = storage.address() + view.address.offset;
    if (keeps_packed && added_ < weights_.size()) weights_[added_] = &storage;
    pointers_[added_++] = own;
  }
  void add_absent() { pointers_[added_++] = nullptr; }

  Operands operands() const {
    const std::span<const Array* const> all(pointers_, added_);
    return {all.first(input_count_), all.subspan(input_count_)};
  }
  void run(const Primitive& primitive, Device device) const;

 private:
  static constexpr size_t kFew = 12;

  alignas(Array) std::array<std::byte, kFew * sizeof(Array)> few_arrays_;  // as bytes, so that they are not cleared
  std::array<const Array*, kFew> few_pointers_;
  std::vector<std::byte> many_;  // the arrays, and then the pointers
  Array* arrays_ = reinterpret_cast<Array*>(few_arrays_.data());
  const Array** pointers_ = few_pointers_.data();
  std::array<Storage*, 2> weights_{};  // of the factors of a Gemm or a Conv
  size_t input_count_;
  size_t added_ = 0;
};

}  // namespace ebb::detail
