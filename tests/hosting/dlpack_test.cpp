#include <dlpack/dlpack.h>

#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(DLPack, EachDtypeGoesAndComesWithoutACopy) {
  using enum DType;
  for (const DType dtype : {boolean, u8, i8, i32, i64, f16, bf16, f32, f64, c64, c128}) {
    const Tensor view = arange(12).to(dtype).reshape({3, 4}).slice(1, 1).transpose(0, 1);
    const Tensor back = from_dlpack(to_dlpack(view));
    EXPECT_MATCHES(back, view);
    EXPECT_EQ(back.data_ptr(), view.data_ptr());
  }
}

TEST(DLPack, ALoanDescribesItsTensorAndKeepsItAlive) {
  DLManagedTensor* loan = to_dlpack(variable(arange(6, {DType::f64})).reshape({2, 3}).transpose(0, 1));
  const Tensor other = zeros({6}, {DType::f64});  // which would take a freed block
  const DLTensor& lent = loan->dl_tensor;
  EXPECT_EQ(std::tuple(lent.device.device_type, lent.ndim, lent.dtype.code, lent.dtype.bits),
            std::tuple(kDLCPU, 2, kDLFloat, 64));
  EXPECT_EQ(std::tuple(lent.shape[0], lent.strides[1], static_cast<double*>(lent.data)[5]), std::tuple(3, 3, 5));
  loan->deleter(loan);
}

TEST(DLPack, AForeignTensorIsGivenBackOnceAfterItsLastView) {
  std::array<float, 5> values{0, 1, 2, 3, 4};
  std::array<int64_t, 2> shape{2, 2};
  int returns = 0;
  DLManagedTensor foreign{{values.data(), {kDLCPU, 0}, 2, {kDLInt, 16, 1}, shape.data(), nullptr, sizeof(float)},
                          &returns,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  EXPECT_REFUSED(from_dlpack(&foreign), "no dtype for int16");
  foreign.dl_tensor.dtype = {kDLFloat, 32, 1};
  Tensor row = from_dlpack(&foreign)[1];
  row += 10;
  EXPECT_EQ(values, (std::array<float, 5>{0, 1, 2, 13, 14}));
  EXPECT_EQ(returns, 0);
  row = Tensor();
  EXPECT_EQ(returns, 1);
}

}  // namespace
}  // namespace ebb::test
