#include <ebb/onnx/onnx.hpp>

#include "gpu/compare.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

TEST(GpuOnnx, AModelRunsAndTrains) {
  for (const auto& [file, name] :
       {std::pair("onnx_text", "onnx_text"), {"onnx_text_dynamo", "onnx_text"}, {"onnx_image", "onnx_image"}}) {
    const StateDict expected = fixture(name);
    OnnxModel model = load_onnx(EBB_FIXTURES "/" + std::string(file) + ".onnx");
    model.to(gpu());
    const auto step = capture([&](const Tensor& x) {
      model.zero_grad();
      const Tensor y = model(x);
      sum(y * y).backward();
      return y.detach();
    });
    for (int call = 0; call < 3; ++call)
      EXPECT_MATCHES(step(expected.at("x").to(gpu())).to(Device::cpu), expected.at("y"), 1e-5);
    const std::string first = model.state_dict().contains("0.weight") ? "0.weight" : "qkv.bias";
    EXPECT_MATCHES(model.get_parameter(first).grad().to(Device::cpu), expected.at("grad." + first), 1e-4) << file;
  }
}

}  // namespace
}  // namespace ebb::test
