#include <gmock/gmock.h>
#include <csignal>
#include <ebb/ebb.hpp>
#include <ebb/onnx/onnx.hpp>
#include <thread>

#include "../../examples/resnet.hpp"
#include "examples/programs.hpp"

namespace ebb::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class OwnData : public Programs {
 protected:
  std::string bytes(const std::string& name) const { return read_file(folder.path() / name); }

  /// "size" and "colour" decide the kind and the price.
  void write_table(const std::string& name, bool is_german) const {
    std::string text =
        is_german ? "\xef\xbb\xbfStock;;;\r\n;;;\r\nsize;colour;kind;price\r\n" : "size,colour,kind,price\n";
    for (int i = 0; i < 80; ++i) {
      const std::vector<std::string> cells{i == 7 ? "" : std::to_string(i / 2) + (is_german ? ",5" : ".5"),
                                           i % 2 == 0 ? "red" : "blue", i % 2 == 0 ? "<b>" : "=x",
                                           std::to_string(1000 + i / 2 * 10 + i % 2 * 100)};
      for (const std::string& cell : cells) text += cell + (is_german ? ';' : ',');
      text.back() = '\n';
    }
    folder.write(name, text);
  }

  /// Runs a command until it has replaced its checkpoint, and then sends it a signal.
  int signal_after_a_save(const std::string& command, int signal, int microseconds) const {
    const std::string before = bytes("run");
    const std::string line =
        "cd '" + folder.path().string() + "' && exec '" EBB_EXAMPLES "'/" + command + " > output 2>&1";
    const pid_t child = fork();
    if (child == 0) _exit(execl("/bin/sh", "sh", "-c", line.c_str(), nullptr));
    int status = 0;
    while (bytes("run") == before) {
      if (waitpid(child, &status, WNOHANG) == child) return status;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
    kill(child, signal);
    waitpid(child, &status, 0);
    return status;
  }
};

TEST_F(OwnData, TabularClassifiesAndRegressesHoweverTheFileIsSaved) {
  write_table("plain.csv", false);
  write_table("german.csv", true);
  expect("tabular train plain.csv --target kind --epochs 20 --save a --report page", true,
         "validation accuracy: 100.00%");
  expect("tabular train german.csv --target KIND --epochs 20 --save b", true, "saved b");
  EXPECT_TRUE(bytes("a") == bytes("b"));
  EXPECT_THAT(bytes("page"), testing::AllOf(HasSubstr("&#60;b&#62;"), Not(HasSubstr("<b>"))));

  folder.write("new.csv", "price,colour,size\n1200,red,20.5\n1300,blue,20.5\n");
  expect("tabular predict a new.csv --predictions out.csv", true, "wrote out.csv");
  EXPECT_EQ(datasets::load_table(folder.path() / "out.csv").texts(3), (std::vector<std::string>{"<b>", "=x"}));
  expect("tabular train plain.csv --target price --ignore kind --save c", true, "validation RMSE");
  expect("tabular predict c new.csv --predictions out.csv", true, "wrote out.csv");
  EXPECT_MATCHES(datasets::load_table(folder.path() / "out.csv").numbers(3), tensor({1200.F, 1300.F}), 0.02);
  expect("tabular train plain.csv --target age", false, "no column is named \"age\"");
}

TEST_F(OwnData, TabularReadsAModelOfTheFirstRelease) {
  folder.write("new.csv", "colour,size\nred,20.5\nblue,20.5\n");
  expect("tabular predict " + fixture_path("tabular_v1").string() + " new.csv --predictions out.csv", true, "wrote");
  EXPECT_MATCHES(datasets::load_table(folder.path() / "out.csv").numbers(2), tensor({1200.F, 1300.F}), 0.02);
}

TEST_F(OwnData, TabularResumesARunOfTheFirstRelease) {
  write_table("plain.csv", false);
  std::filesystem::copy_file(fixture_path("tabular_run_v1"), folder.path() / "run");
  expect(
      "tabular train plain.csv --target price --device cpu --epochs 12 --batch-size 4 --log log.csv --save model "
      "--checkpoint run --resume",
      true, "resumed after 3 epochs and 12 steps");
  // Of the same run without a break. A new run would not do, since its first weights depend on the compiler.
  const Tensor losses = tensor({0.982078F, 0.417105F, 0.070601F, 0.021081F, 0.007131F, 0.004681F, 0.003127F, 0.001105F,
                                0.000467F, 0.000270F, 0.000185F, 0.000177F});
  EXPECT_MATCHES(datasets::load_table(folder.path() / "log.csv").numbers(2), losses, 1e-4);
}

TEST_F(OwnData, TabularLearnsFromFormattedCellsAndPassesThemOn) {
  std::string text = "zip,rate,day,kind,price\n";
  for (int i = 0; i < 200; ++i) {
    const int day = 1 + i * 7 % 28;
    text += "0123" + std::to_string(i % 2) + "," + std::to_string(i % 90) + "%,2024-02-" + std::to_string(day) +
            (i % 3 == 0 ? ",DOG" : ",dog") + ",\"$1," + std::to_string(100 + i % 90 + 10 * day) + ".50\"\n";
  }
  folder.write("a.csv", text);
  const std::string output =
      run("tabular train /dev/stdin --target price --predictions out.csv --report page", "cat a.csv |").output;
  EXPECT_THAT(output,
              testing::AllOf(HasSubstr("\"day\" is a point in time"), HasSubstr("\"kind\" has 1 classes: dog")));
  const datasets::Table table = datasets::load_table(folder.path() / "out.csv");
  EXPECT_EQ(table.texts(0)[0], "01230");
  EXPECT_EQ(table.texts(4)[0], "$1,110.50");
  EXPECT_MATCHES(table.numbers(5), table.numbers(4), 0.01);
}

TEST_F(OwnData, TabularOverwritesNoInput) {
  write_table("plain.csv", false);
  expect("tabular train plain.csv --target kind --save ./plain.csv", false, "the table and --save must be two files");
  expect("tabular predict a plain.csv --predictions a", false, "the model and --predictions must be two files");
}

TEST_F(OwnData, TabularTellsClassesByTheirValue) {
  std::string text = "x,y,price\n";
  for (int i = 0; i < 60; ++i) {
    const std::string label = i == 5 ? "NA" : std::to_string(i % 2) + (i % 3 == 0 ? ".0" : "");
    text += (i == 9 ? "?" : std::to_string(i % 2)) + "," + label + "," + std::to_string(i) + " kg\n";
  }
  folder.write("a.csv", text);
  expect("tabular train a.csv --na-values '?' --target y --ignore price --epochs 1 --save a", true,
         "1 without a target");
  const auto metadata = load_safetensors_metadata(folder.path() / "a");
  EXPECT_EQ(metadata.at("target.class.1"), "1");
  EXPECT_FALSE(metadata.contains("target.class.2"));
  expect("tabular train a.csv --target price", false, "make them plain numbers");
}

TEST_F(OwnData, ARunThatIsKilledAgainAndAgainEndsWithTheSameWeights) {
  write_table("plain.csv", false);
  const std::string train = "tabular train plain.csv --target price --device cpu --epochs 12 --batch-size 4";
  expect(train + " --save whole", true, "saved whole");
  // Saving after every step takes most of the time, so most of these end a save.
  const std::string saving = train + " --save pieces --checkpoint run --save-every 0";
  for (int kill = 0; kill < 8; ++kill)
    EXPECT_TRUE(WIFSIGNALED(signal_after_a_save(saving + " --resume", SIGKILL, 170 * kill)));
  EXPECT_EQ(WEXITSTATUS(signal_after_a_save(saving + " --resume", SIGINT, 0)), 130);
  EXPECT_THAT(bytes("output"), HasSubstr("add --resume to go on"));
  expect(saving, false, "holds an unfinished run");
  const std::string unfinished = bytes("run");
  expect(train + " --checkpoint run --epochs 0", true, "validation RMSE");
  EXPECT_TRUE(bytes("run") == unfinished && !std::filesystem::exists(folder.path() / "tabular.safetensors"));
  expect(saving + " --resume --lr 0.5", false, "of a run with another --lr: 0.01");
  expect(saving + " --resume --ignore kind", false, "of a run with another kind of data");
  expect(train + " --checkpoint whole", false, "whole is not a checkpoint");
  expect(train + " --save pieces --checkpoint run --resume", true, "resumed after");
  EXPECT_TRUE(bytes("whole") == bytes("pieces"));
}

TEST_F(OwnData, ImageClassifierTrainsFineTunesAndPredicts) {
  manual_seed(0);
  for (int i = 0; i < 20; ++i) {
    const Tensor picture = rand({3, 18 + i, 20}) / 4;
    picture[i % 2] += 0.7;
    folder.write((i % 2 == 0 ? "pictures/red/" : "pictures/green/") + std::to_string(i) + ".png",
                 datasets::encode_image(picture, "png"));
  }
  expect(
      "image_classifier train pictures --size 16 --width 4 --batch-size 16 --epochs 40 --lr 0.02 --save a --report "
      "page",
      true, "validation accuracy: 100.00%");
  EXPECT_THAT(bytes("page"), HasSubstr("<polyline"));
  expect("image_classifier predict a pictures/red/0.png", true, "0.png: red (");
  expect("image_classifier train pictures --weights a --epochs 1 --lr 1e-5 --save b", true,
         "validation accuracy: 100.00%");

  expect("image_classifier train pictures --weights a --epochs 0 --save a.onnx", true, "saved a.onnx");
  EXPECT_EQ(run("image_classifier predict a.onnx pictures/red/0.png").output,
            run("image_classifier predict a pictures/red/0.png").output);
  // As TensorFlow's converter writes them: one picture at a time, with the channels last.
  const nn::Sequential net([](const Tensor& x) { return x.permute({0, 3, 1, 2}); }, nn::Conv2d(3, 8, 3), nn::ReLU(),
                           nn::AdaptiveAvgPool2d(1), nn::Conv2d(8, 5, 1), nn::Flatten(), nn::Softmax(1));
  save_onnx(folder.path() / "fixed.onnx", net, {rand({1, 12, 10, 3})});
  for (const std::string start : {"a.onnx", "fixed.onnx", EBB_FIXTURES "/onnx_image.onnx"}) {
    expect("image_classifier train pictures --batch-size 6 --epochs 8 --lr 3e-3 --weights " + start, true,
           "validation accuracy: 100.00%");
    expect("image_classifier predict image_classifier.onnx pictures/green/1.png", true, "1.png: green (");
  }
  expect("image_classifier train pictures --weights image_classifier.onnx --epochs 0", true,
         "the new head reads Reshape");
  expect("image_classifier train pictures --weights a.onnx --save b", false, "ends in .onnx");

  folder.write("pictures/red/bad.jpg", "text");
  expect("image_classifier train pictures --size 16 --width 4 --epochs 1", false, "bad.jpg: not a picture");
  expect("image_classifier train pictures --size 16 --width 4 --epochs 1 --skip-unreadable", true,
         "bad.jpg: not a picture");
}

TEST_F(OwnData, SentimentLearnsImdbsLayout) {
  if (!std::filesystem::exists(EBB_EXAMPLES "/sentiment")) GTEST_SKIP() << "it needs ebb::download";
  for (const std::string split : {"train", "test"}) {
    for (int i = 0; i < 8; ++i) {
      folder.write("reviews/" + split + "/pos/" + std::to_string(i) + ".txt",
                   i % 2 == 0 ? "A fine film." : "Fine!<br />Truly");
      folder.write("reviews/" + split + "/neg/" + std::to_string(i) + ".txt",
                   i % 2 == 0 ? "A dull film." : "Dull!<br />Truly");
    }
  }
  expect("sentiment train reviews --length 6 --epochs 30 --lr 0.02 --save a", true, "test accuracy: 100.00%");
  EXPECT_THAT(run("sentiment predict a 'a FINE film' 'a dull film' ''").output,
              testing::MatchesRegex("positive.*\nnegative.*\n.*\n"));
}

TEST(ResNet18, GivesPyTorchsLogitsWithTimmsWeights) {
  const char* weights = std::getenv("EBB_RESNET18");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  if (weights == nullptr) GTEST_SKIP() << "EBB_RESNET18 does not name the file of timm/resnet18.a1_in1k";
  examples::ResNet18 model(1000);
  model.load_state_dict(load_safetensors(weights));
  model.eval();
  const NoGrad no_grad;
  const Tensor pattern = (remainder(arange(3 * 224 * 224) * 7, 251) / 64 - 2).reshape({1, 3, 224, 224});
  const auto difference = max(abs(model(pattern) - fixture("resnet18").at("logits"))).item<double>();
  RecordProperty("difference", testing::PrintToString(difference));
  EXPECT_LT(difference, 1e-4);
}

}  // namespace
}  // namespace ebb::test
