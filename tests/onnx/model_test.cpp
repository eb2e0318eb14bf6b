// A loaded model is a module like any other. tests/fixtures/onnx_models.py has PyTorch's side.

#include <algorithm>
#include <ebb/ebb.hpp>
#include <ebb/onnx/onnx.hpp>
#include <random>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

std::filesystem::path onnx_file(const std::string& name) {
  return std::filesystem::path(EBB_FIXTURES) / (name + ".onnx");
}

constexpr std::array kTextFiles{"onnx_text", "onnx_text_dynamo"};

TEST(Onnx, OutputsAndGradientsArePyTorchs) {
  for (const std::string name : {"onnx_text", "onnx_image"}) {
    StateDict expected = fixture(name);
    const OnnxModel model = load_onnx(onnx_file(name));
    const Tensor y = model(expected.at("x"));
    EXPECT_MATCHES(y, expected.at("y"), 1e-5);
    sum(y * y).backward();
    for (const auto& [key, parameter] : model.named_parameters()) {
      EXPECT_LT(relative_error(parameter.grad(), expected.at("grad." + key)), 1e-4) << key;
      expected.erase("grad." + key);
    }
    for (const auto& [key, tensor] : expected) EXPECT_FALSE(key.starts_with("grad.")) << key << " is no parameter";
  }
}

TEST(Onnx, TheNewerExportersConstantsDoNotTrain) {
  const OnnxModel model = load_onnx(onnx_file("onnx_text_dynamo"));
  EXPECT_MATCHES(model(fixture("onnx_text").at("x")), fixture("onnx_text").at("y"), 1e-5);
  for (const auto& [name, parameter] : model.named_parameters())
    EXPECT_EQ(parameter.numel() == 1, name == "temperature") << name;
  EXPECT_NO_THROW(model.get_parameter("temperature"));
}

TEST(Onnx, PatternsAreFused) {
  for (const char* name : kTextFiles) {
    const std::map<std::string, int64_t> operators = load_onnx(onnx_file(name)).operators();
    for (const char* gone : {"Softmax", "ReduceMean", "Erf", "Tanh", "Sigmoid", "MatMul"})
      EXPECT_FALSE(operators.contains(gone)) << gone << " in " << name;
    // A fused node that declines would run its parts.
    const OnnxModel model = load_onnx(onnx_file(name));
    Profiler profiler;
    model(fixture("onnx_text").at("x"));
    profiler.stop();
    for (const char* kernel : {"attention", "layer_norm", "rms_norm", "gelu", "gelu_tanh", "silu", "recurrent"})
      EXPECT_EQ(std::ranges::count(profiler.rows(), kernel, &Profiler::Row::name), 1) << kernel << " in " << name;
  }
}

TEST(Onnx, ShapesBreakNoPlan) {
  const NoGrad no_grad;
  for (const char* name : kTextFiles) {
    const OnnxModel model = load_onnx(onnx_file(name));
    for (const bool is_frozen : {false, true}) {
      const auto step = capture([&](const Tensor& x) { return model(x); }, {.frozen = is_frozen});
      for (int call = 0; call < 6; ++call) {
        const Tensor x = randint(1, 20, {2 + call % 2, 7});
        EXPECT_MATCHES(step(x), model(x));
      }
      EXPECT_EQ(step.stats().recordings, 2) << step.plan();
      EXPECT_EQ(step.plan().find("on each call"), step.plan().rfind("on each call")) << step.plan();
    }
  }
}

TEST(Onnx, TrainSwitchesBatchNormAndDropout) {
  const StateDict expected = fixture("onnx_image");
  OnnxModel model = load_onnx(onnx_file("onnx_image"));
  EXPECT_FALSE(model.is_training());
  model.train();
  const Tensor first = model(expected.at("x"));
  ASSERT_EQ(model.buffers().size(), 2);
  for (const auto& [name, buffer] : model.named_buffers()) EXPECT_MATCHES(buffer, expected.at("trained." + name), 1e-6);
  EXPECT_FALSE(equal(model(expected.at("x")), first));
  model.eval();
  EXPECT_MATCHES(model(expected.at("x")), model(expected.at("x")));
}

TEST(Onnx, ItTrainsANewHeadAndResumes) {
  manual_seed(1);
  const std::string features = load_onnx(onnx_file("onnx_image")).nodes().back().inputs[0];
  const auto make = [&] {
    return nn::Sequential(load_onnx(onnx_file("onnx_image"), {.outputs = {features}}), nn::Linear(128, 2));
  };
  nn::Sequential model = make();
  EXPECT_FALSE(model.state_dict().contains("0.6.weight"));
  model.get_submodule("0.0").set_requires_grad(false);
  const Tensor frozen = model.get_parameter("0.0.weight").clone();
  optim::Adam optimizer(model.parameters(), {.lr = 1e-2});
  const Tensor x = randn({16, 3, 8, 8});
  const Tensor y = randint(0, 2, {16});
  const auto step = capture([&] {
    optimizer.zero_grad();
    nn::cross_entropy(model(x), y).backward();
    optimizer.step();
  });
  for (int i = 0; i < 80; ++i) step();
  EXPECT_MATCHES(argmax(model(x), 1), y);
  EXPECT_MATCHES(model.get_parameter("0.0.weight"), frozen);

  const TemporaryFolder folder;
  save_checkpoint(folder.path() / "run", {{"model", model}});
  nn::Sequential resumed = make();
  load_checkpoint(folder.path() / "run", {{"model", resumed}});
  EXPECT_MATCHES(resumed(x), model(x));
}

TEST(Onnx, ItRunsInOtherPrecisions) {
  const StateDict expected = fixture("onnx_text");
  const Tensor& x = expected.at("x");
  for (const char* name : kTextFiles) {
    for (const DType dtype : {DType::bf16, DType::f16, DType::f64}) {
      OnnxModel model = load_onnx(onnx_file(name));
      if (dtype != DType::f64) {
        const Autocast autocast({dtype});
        EXPECT_LT(relative_error(model(x), expected.at("y")), 0.03) << name << dtype;
      }
      model.to(dtype);
      EXPECT_EQ(model(x).dtype(), dtype);
      EXPECT_LT(relative_error(model(x), expected.at("y")), 0.03) << name << dtype;
    }
    OnnxModel model = load_onnx(onnx_file(name));
    nn::quantize(model);
    EXPECT_EQ(model.state_dict().at("embed.weight").dtype(), DType::i8) << name;
    EXPECT_EQ(std::ranges::count(model.buffers(), DType::i8, &Tensor::dtype), name == kTextFiles[0] ? 4 : 5) << name;
    EXPECT_LT(relative_error(model(x), expected.at("y")), 0.03) << name;
  }
}

TEST(Onnx, InputsGoByNameAndAreChecked) {
  const OnnxModel model = load_onnx(onnx_file("onnx_image"));
  const Tensor x = randn({2, 3, 8, 8});
  EXPECT_MATCHES(model(StateDict{{"x", x}}).at("y"), model(x));
  EXPECT_REFUSED(model(StateDict{{"image", x}}), "no input \"image\", only x");
  EXPECT_REFUSED(model(Tensors{x, x}), "expected 1 inputs (x), got 2");
  EXPECT_REFUSED(model(x.to(DType::f64)), "expected x: f32[batch, 3, 8, 8], got f64[2, 3, 8, 8]");
  EXPECT_REFUSED(model(x[0]), "got f32[3, 8, 8]");
  EXPECT_REFUSED(load_onnx(onnx_file("onnx_text"))(full({1, 7}, 20)), "Embedding \"/embed/Gather\"");
  EXPECT_REFUSED(load_onnx(onnx_file("onnx_image"), {.outputs = {"z"}}), "no value \"z\"");
  EXPECT_REFUSED(load_onnx(onnx_file("onnx_image"), {.max_bytes = 1000}), "max_bytes");
  EXPECT_REFUSED(load_onnx(EBB_FIXTURES), "cannot read the file");
}

/// Anything but a result or an Error ends the test.
TEST(Onnx, ADamagedFileIsRefusedOrRuns) {
  const TemporaryFolder folder;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int refused = 0;
  for (const std::string name : {"onnx_text", "onnx_image"}) {
    const std::string whole = read_file(onnx_file(name));
    const Tensor x = fixture(name).at("x");
    for (int trial = 0; trial < 150; ++trial) {
      std::string bytes = trial % 10 == 0 ? whole.substr(0, random() % whole.size()) : whole;
      for (int i = 0; i < 2 && !bytes.empty(); ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
      folder.write("damaged.onnx", bytes);
      try {
        load_onnx(folder.path() / "damaged.onnx")(x);
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 50);
}

}  // namespace
}  // namespace ebb::test
