#include <gmock/gmock.h>
#include <ebb/ebb.hpp>
#include <ebb/onnx/onnx.hpp>

#include "examples/programs.hpp"

namespace ebb::test {
namespace {

/// Class c is a bright band of two rows, from row 4 + 2c.
std::string band_image(int label, int side = 28, char ink = '\xff', char paper = 0) {
  const auto scale = static_cast<size_t>(side / 28);
  const auto width = static_cast<size_t>(side);
  std::string pixels(width * width, paper);
  return pixels.replace(static_cast<size_t>(4 + 2 * label) * scale * width, 2 * scale * width, 2 * scale * width, ink);
}

class Examples : public Programs {
 protected:
  Examples() {
    std::string images;
    std::string labels;
    for (int i = 0; i < 50; ++i) {
      images += band_image(i % 10);
      labels += static_cast<char>(i % 10);
    }
    for (const std::string split : {"train", "t10k"}) {
      folder.write("data/" + split + "-images-idx3-ubyte", idx_file(8, {50, 28, 28}, images));
      folder.write("data/" + split + "-labels-idx1-ubyte", idx_file(8, {50}, labels));
    }
  }
};

TEST_F(Examples, XorIsLearned) { expect("xor", true, "[false,  true,  true, false]"); }

TEST_F(Examples, CustomOpPassesItsChecks) {
  expect("custom_op", true, "is right: true\nthe second derivative is right: true\na wrong one is caught");
}

TEST_F(Examples, StreamingAgreesWithTheWholeSignal) { expect("streaming", true, "agrees with one pass: true"); }

TEST_F(Examples, ThePoleIsBalanced) { expect("cartpole", true, "stay up for 500 of 500 steps"); }

TEST_F(Examples, TheVaeDrawsEachClass) {
  expect("vae --data data --device cpu --epochs 150", true, "saved samples.png");
  const Tensor rows =
      mean(datasets::load_image(folder.path() / "samples.png", {.dtype = DType::f32}).reshape({10, 28, -1}), 2);
  EXPECT_MATCHES(floor_divide(argmax(rows, 1) - 4, 2), arange(10));
  expect("vae --data data --samples nowhere/samples.png", false, "does not exist");
}

TEST_F(Examples, TwoProcessesEndWhenOneDiesAndResumeToTheSameWeights) {
  const std::string train = "mnist --data data --model mlp --device cpu --epochs 6 --batch-size 2 --save ";
  EXPECT_THAT(run(train + "whole", EBB_MPIRUN).output, testing::HasSubstr("saved whole"));
  // The second process is killed as soon as the first has saved a checkpoint.
  const auto wrapper = folder.write("wrapper.sh", R"(
[ "$OMPI_COMM_WORLD_RANK" = 0 ] && exec "$@"
(while [ ! -e run ]; do sleep 0.005; done; kill -KILL $$) &
exec "$@"
)");
  const Outcome killed = run(train + "pieces --checkpoint run --save-every 0", EBB_MPIRUN " sh " + wrapper.string());
  EXPECT_NE(killed.status, 0) << killed.output;
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "pieces"));
  EXPECT_THAT(run(train + "pieces --checkpoint run --resume", EBB_MPIRUN).output, testing::HasSubstr("resumed after"));
  EXPECT_TRUE(read_file(folder.path() / "whole") == read_file(folder.path() / "pieces"));
}

TEST_F(Examples, TwoProcessesTrainAsOneWithTheirWholeBatch) {
  const std::string train = "mnist --data data --model mlp --device cpu --epochs 2 --save ";
  expect(train + "one --batch-size 16", true, "saved one");
  EXPECT_EQ(run(train + "two --batch-size 8", EBB_MPIRUN).status, 0);
  EXPECT_MATCHES(load_safetensors(folder.path() / "two").at("fc2.weight"),
                 load_safetensors(folder.path() / "one").at("fc2.weight"), 1e-4);
  // The last two of the 50 images would give batch norm one each.
  EXPECT_EQ(run("mnist --data data --model convnet --device cpu --epochs 1 --batch-size 12", EBB_MPIRUN).status, 0);
}

TEST_F(Examples, NoOutputReplacesAnInput) {
  expect("char_rnn " + folder.write("book", "text").string() + " --save book", false, "must be two files");
  expect("mnist --load weights --report weights", false, "must be two files");
}

TEST_F(Examples, ClustersFindsTheClassesAndDrawsThem) {
  expect("clusters --data data --components 9 --clusters 10", true, "100.00% of the images");
  const Tensor picture = datasets::load_image(folder.path() / "clusters.png");
  EXPECT_EQ(picture.shape(), (Shape{1, 68, 300}));
  EXPECT_EQ(sum(picture.slice(1, 39, 67) == 255).item<int>(), 10 * (56 + 56));  // a band and a frame each
}

TEST_F(Examples, CharRnnLearnsATextHoweverItsLinesEnd) {
  std::string plain;
  std::string windows = "\xef\xbb\xbf";
  for (int i = 0; i < 9; ++i) {
    plain += "ébb tide\n";
    windows += "ébb tide\r\n";
  }
  folder.write("plain.txt", plain);
  folder.write("windows.txt", windows);
  for (const std::string model : {"", " --gpt"}) {
    const std::string options = model + " --device cpu --steps 30 --batch-size 2 --window 12 --length 0 --save ";
    expect("char_rnn plain.txt" + options + "first", true, "step 30  loss 0.");
    expect("char_rnn windows.txt" + options + "second", true, "saved second");
    EXPECT_TRUE(read_file(folder.path() / "first") == read_file(folder.path() / "second"));
    EXPECT_EQ(run("char_rnn --load first --prompt éb --length 9 --temperature 0").output, "ébb tide\néb\n");
  }
  expect("char_rnn plain.txt --steps 2 --batch-size 2 --lr 1e30 --save third", false, "was not saved");
  expect("char_rnn --load first --prompt x", false, "--prompt has \"x\", which the model has never seen");
  expect("char_rnn " + folder.write("latin1.txt", "\xe9 bb").string(), false, "line 1 is not UTF-8 text");
  expect("char_rnn " + folder.write("empty.txt", "").string(), false, "fewer than two characters");
}

TEST_F(Examples, MnistTrainsSavesLoadsAndPredicts) {
  folder.write("three.pgm", "P5 28 28 255\n" + band_image(3));
  folder.write("seven.pgm", "P5 84 84 255\n" + band_image(7, 84, 0, '\xff'));
  for (const std::string model : {"mlp", "lenet", "convnet"}) {
    const std::string mnist = "mnist --model " + model;
    const auto [status, output] = run(mnist + " --data data --epochs 4 --batch-size 7 --lr 2e-3 --save weights");
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(output.ends_with("\ntest accuracy: 100.00%\n")) << output;
    EXPECT_EQ(output.find_first_of("\r\x1b"), std::string::npos) << "a pipe should get plain lines";
    EXPECT_EQ(load_safetensors(folder.path() / "weights").at("fc2.bias").numel(), model == "mlp" ? 128 : 10);

    expect(mnist + " --data data --load weights --epochs 0", true, "test accuracy: 100.00%");
    expect(mnist + " --load weights three.pgm", true, "three.pgm: class 3");
    expect(mnist + " --load weights --invert seven.pgm", true, "seven.pgm: class 7");

    expect(mnist + " --data data --load weights --epochs 0 --save net.onnx", true, "saved net.onnx");
    const Tensor three = datasets::load_image(folder.path() / "three.pgm", {.channels = 1, .dtype = DType::f32});
    EXPECT_MATCHES(argmax(load_onnx(folder.path() / "net.onnx")(three.expand({5, 1, 28, 28})), 1), full({5}, 3));
  }
}

TEST_F(Examples, AnOnnxModelIsDescribedRunAndTimed) {
  const std::string model = std::filesystem::path(EBB_FIXTURES "/onnx_image.onnx").string();
  const StateDict expected = fixture("onnx_image");
  expect("onnx_model info " + model, true, "input x: f32[batch, 3, 8, 8]");
  save_npy(folder.path() / "x.npy", expected.at("x"));
  expect("onnx_model run " + model + " x.npy --output y.npz", true, "");
  EXPECT_MATCHES(load_npz(folder.path() / "y.npz").at("y"), expected.at("y"), 1e-5);
  expect("onnx_model time " + model + " --size batch 5 --seconds 0", true, "f32[5, 3, 8, 8] takes");
  expect("onnx_model time " + model + " --size btch 5", false, "no input has an axis named btch");
  expect("onnx_model run " + model + " x.npy --output x.npy", false, "must be two files");
}

TEST_F(Examples, TheModelsOfTheFirstReleaseOpen) {
  const auto model = [](const std::string& program) { return fixture_path(program + "_v1").string(); };
  expect("mnist --model mlp --data data --epochs 0 --load " + model("mnist"), true, "test accuracy: 100.00%");
  EXPECT_EQ(run("char_rnn --prompt éb --length 9 --temperature 0 --load " + model("char_rnn")).output,
            "ébb tide\néb\n");
  datasets::save_image(folder.path() / "a.png", tensor({0.1F, 0.8F, 0.1F}).reshape({3, 1, 1}).expand({3, 20, 20}));
  expect("image_classifier predict " + model("image_classifier") + " a.png", true, "a.png: green (");
  if (!std::filesystem::exists(EBB_EXAMPLES "/sentiment")) GTEST_SKIP() << "sentiment needs ebb::download";
  EXPECT_THAT(run("sentiment predict " + model("sentiment") + " 'a fine film' 'a dull film'").output,
              testing::MatchesRegex("positive.*\nnegative.*\n"));
}

TEST_F(Examples, MnistsWeightsDependOnTheSeedAlone) {
  const auto weights = [&](const std::string& options) {
    expect("mnist --device cpu --data data --model mlp --epochs 1 --save weights " + options, true, "saved weights");
    return read_file(folder.path() / "weights");
  };
  const std::string first = weights("--seed 1 --threads 1");
  EXPECT_TRUE(first == weights("--seed 1 --threads 2"));
  EXPECT_FALSE(first == weights("--seed 2 --threads 1"));
  const std::string mixed = weights("--seed 1 --threads 1 --autocast bf16");
  EXPECT_FALSE(mixed == first);
  EXPECT_TRUE(mixed == weights("--seed 1 --threads 2 --autocast BF16"));
}

TEST_F(Examples, MnistWithoutAGpuUsesTheCpuOrSaysWhyNotInOneLine) {
  const std::string mnist = "mnist --data data --model mlp --epochs 0";
  const std::string no_gpu = "CUDA_VISIBLE_DEVICES=-1";
  EXPECT_TRUE(run(mnist, no_gpu).output.starts_with("device: cpu\n"));
  const auto [status, output] = run(mnist + " --device cuda", no_gpu);
  EXPECT_EQ(status, 1);
  EXPECT_THAT(output, testing::MatchesRegex("error: [^\n]*(no GPU to use: |no cuda backend)[^\n]+\n"));
}

#ifdef EBB_OPENCL_CACHE
TEST_F(Examples, MnistTrainsOnOpenclAndItsWeightsServeTheCpu) {
  const std::string options = " --model mlp --data data --batch-size 8 --lr 2e-3";
  const auto [status, output] = run("mnist --device OpenCL --epochs 3 --save weights" + options,
                                    "env -u OCL_ICD_VENDORS XDG_CACHE_HOME=" EBB_OPENCL_CACHE);
  if (output.find("there is no device to use") != std::string::npos) GTEST_SKIP() << output;
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(output.starts_with("device: opencl\n")) << output;
  expect("mnist --device cpu --load weights --epochs 0" + options, true, "test accuracy: 100.00%");
}
#endif

#ifdef EBB_EMULATED_MNIST
TEST_F(Examples, MnistPicksTheGpuAndItsWeightsServeTheCpu) {
  folder.write("three.pgm", "P5 28 28 255\n" + band_image(3));
  const std::string options = " --model mlp --data data --batch-size 8 --lr 2e-3 three.pgm";
  const auto [status, output] = run(EBB_EMULATED_MNIST + options + " --epochs 3 --save weights");
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(output.starts_with("device: cuda\n")) << output;
  EXPECT_THAT(output, testing::HasSubstr("three.pgm: class 3"));
  EXPECT_TRUE(output.ends_with("\ntest accuracy: 100.00%\n")) << output;
  expect("mnist --device cpu --load weights --epochs 0" + options, true, "test accuracy: 100.00%");
}
#endif

TEST_F(Examples, MnistNamesBadInput) {
  folder.write("text.png", "not a picture");
  expect("mnist --data absent", false, "absent: No such file");
  expect("mnist --data data --batch-size 0", false, "--batch-size");
  expect("mnist --data data --save absent/weights", false, "--save");
  expect("mnist --data data text.png", false, "text.png: not a picture");
  for (const auto& [bytes, cause] : {std::pair("P5 28 28 255\n" + std::string(700, 'a'), "truncated"),
                                     std::pair("P5 0 0 255\n" + std::string(9, 'a'), "must have 1 to"),
                                     std::pair("P5 28 28 65535\n" + std::string(1567, 'a'), "truncated")}) {
    folder.write("bad.pgm", bytes);
    expect("mnist --data data bad.pgm", false, cause);
  }
  expect("mnist --data data --model mlp --lr 1e30 --epochs 1 --batch-size 50 --save weights", false, "was not saved");
  expect("mnist --data data --model mlp --lr 1e30 --save weights", false, "was not saved");
  expect("mnist --data data --model mlp --epochs 0 --save weights", true, "saved");
  expect("mnist --data data --model lenet --load weights", false,
         "does not fit --model lenet: load_state_dict: conv1.bias is missing");
}

}  // namespace
}  // namespace ebb::test
