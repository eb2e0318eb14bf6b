// What Tensor's methods and in-place operators do for a temporary.

#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <utility>

namespace ebb {

using namespace detail;

namespace {

/// Moves the temporary into a handle that ends with the call, where it would last until the end of the statement.
template <class Method>
Tensor consume(Tensor& temporary, const Method& method) {
  const Tensor handle = std::move(temporary);
  return method(handle);
}

const Tensor& writable(std::string_view op, const Tensor& temporary) {
  if (temporary.defined()) check_not_temporary_copy(op, temporary);
  return temporary;
}

}  // namespace

Tensor Tensor::reshape(const Shape& shape) && {
  if (shape == this->shape()) return std::move(*this);
  return consume(*this, [&](const Tensor& x) { return x.reshape(shape); });
}
Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) && {
  return consume(*this, [&](const Tensor& x) { return x.flatten(start_dim, end_dim); });
}
Tensor Tensor::unflatten(int64_t dim, const Shape& sizes) && {
  return consume(*this, [&](const Tensor& x) { return x.unflatten(dim, sizes); });
}
Tensor Tensor::squeeze(const Dims& dims) && {
  return consume(*this, [&](const Tensor& x) { return x.squeeze(dims); });
}
Tensor Tensor::unsqueeze(int64_t dim) && {
  return consume(*this, [&](const Tensor& x) { return x.unsqueeze(dim); });
}
Tensor Tensor::transpose(int64_t dim0, int64_t dim1) && {
  return consume(*this, [&](const Tensor& x) { return x.transpose(dim0, dim1); });
}
Tensor Tensor::permute(const Dims& dims) && {
  return consume(*this, [&](const Tensor& x) { return x.permute(dims); });
}
Tensor Tensor::slice(int64_t dim, int64_t start, std::optional<int64_t> end, int64_t step) && {
  return consume(*this, [&](const Tensor& x) { return x.slice(dim, start, end, step); });
}
Tensor Tensor::select(int64_t dim, int64_t index) && {
  return consume(*this, [&](const Tensor& x) { return x.select(dim, index); });
}
Tensor Tensor::to(DType dtype) && {
  if (dtype == this->dtype()) return std::move(*this);
  return consume(*this, [&](const Tensor& x) { return x.to(dtype); });
}
Tensor Tensor::to(Device device) && {
  if (device == this->device()) return std::move(*this);
  return consume(*this, [&](const Tensor& x) { return x.to(device); });
}
Tensor Tensor::operator[](int64_t index) && { return std::move(*this).select(0, index); }
Tensor Tensor::contiguous() && {
  return consume(*this, [](const Tensor& x) { return x.contiguous(); });
}
Tensor Tensor::detach() && {
  return consume(*this, [](const Tensor& x) { return x.detach(); });
}
Tensor Tensor::index(const Subscripts& subscripts) && {
  return consume(*this, [&](const Tensor& x) { return x.index(subscripts); });
}

// NOLINTBEGIN(misc-unconventional-assign-operator, bugprone-unhandled-self-assignment)
void Tensor::operator=(const Tensor& source) && {
  if (defined()) check_not_last_handle("copy", *this);
  Tensor fitted = source;
  while (defined() && fitted.defined() && fitted.dim() > dim() && fitted.size(0) == 1) fitted = fitted.squeeze(0);
  copy_(fitted);
}

void Tensor::operator=(Scalar value) && {
  check_not_last_handle("fill", *this);
  fill_(value);
}
// NOLINTEND(misc-unconventional-assign-operator, bugprone-unhandled-self-assignment)

const Tensor& Tensor::copy_(const Tensor& source) && { return writable("copy", *this).copy_(source); }
const Tensor& Tensor::fill_(Scalar value) && { return writable("fill", *this).fill_(value); }
const Tensor& Tensor::index_put_(const Subscripts& subscripts, const Operand& values,
                                 const IndexPutOptions& options) && {
  return writable("index_put", *this).index_put_(subscripts, values, options);
}
const Tensor& Tensor::index_copy_(int64_t dim, const Tensor& index, const Tensor& source) && {
  return writable("index_copy", *this).index_copy_(dim, index, source);
}
const Tensor& Tensor::index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                                 const IndexAddOptions& options) && {
  return writable("index_add", *this).index_add_(dim, index, source, options);
}
const Tensor& Tensor::index_fill_(int64_t dim, const Tensor& index, Scalar value) && {
  return writable("index_fill", *this).index_fill_(dim, index, value);
}
const Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Operand& src) && {
  return writable("scatter", *this).scatter_(dim, index, src);
}
const Tensor& Tensor::scatter_add_(int64_t dim, const Tensor& index, const Operand& src) && {
  return writable("scatter_add", *this).scatter_add_(dim, index, src);
}
const Tensor& Tensor::masked_fill_(const Tensor& mask, Scalar value) && {
  return writable("masked_fill", *this).masked_fill_(mask, value);
}

const Tensor& operator+=(Tensor&& target, const Operand& other) { return writable("add", target) += other; }
const Tensor& operator-=(Tensor&& target, const Operand& other) { return writable("sub", target) -= other; }
const Tensor& operator*=(Tensor&& target, const Operand& other) { return writable("mul", target) *= other; }
const Tensor& operator/=(Tensor&& target, const Operand& other) { return writable("div", target) /= other; }

}  // namespace ebb
