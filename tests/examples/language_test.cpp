#include "examples/programs.hpp"
#include "models/folders.hpp"

namespace ebb::test {
namespace {

class LanguagePrograms : public Programs {
 protected:
  LanguagePrograms() {
    std::string text;
    for (int i = 0; i < 40; ++i) text += "THE TIDE GOES OUT.\n";
    folder.write("tide.txt", text);
  }

  static double figure_after(const std::string& output, const std::string& words) {
    const size_t at = output.find(words);
    return at != std::string::npos ? std::stod(output.substr(at + words.size())) : NAN;
  }

  ModelFolder gpt2{"gpt2"};
  std::string model = " '" + gpt2.path().string() + "' --dtype f32 ";
};

TEST_F(LanguagePrograms, FinetuneLearnsATextThatGenerateThenWrites) {
  const auto [status, output] = run("finetune" + model + "tide.txt --length 20 --steps 60 --lr 0.02 --merged whole");
  ASSERT_EQ(status, 0) << output;
  EXPECT_LT(figure_after(output, "loss after: "), figure_after(output, "loss before: ") - 1.5) << output;
  EXPECT_EQ(std::ranges::count(read_file(folder.path() / "adapter/loss.csv"), '\n'), 61);
  EXPECT_NE(read_file(folder.path() / "adapter/report.html").find("Loss by step"), std::string::npos);
  expect("generate" + model + "'THE TIDE' --adapter adapter --max-new-tokens 5", true, "THE TIDE GOES");
  expect("generate whole 'THE TIDE' --max-new-tokens 5", true, "THE TIDE GOES");
  expect("generate whole 'THE TIDE' --chat", false, "ChatML");
  expect("generate ./none A", false, "not a folder");
}

TEST_F(LanguagePrograms, FinetuneResumesAfterAKillToTheSameBits) {
  const std::string command =
      "finetune" + model + "tide.txt --length 20 --steps 100 --bits 8 --dropout 0.1 --save-every 0 ";
  expect(command + "--output whole", true, "saved");
  // It is killed as soon as it has a checkpoint.
  run(command +
          "--output parts > /dev/null & until [ -e parts/checkpoint.safetensors ] || ! kill -0 $!; do :; done; kill -9 "
          "$!; "
          "wait; }",
      "{");
  ASSERT_FALSE(std::filesystem::exists(folder.path() / "parts/loss.csv"));
  expect(command + "--output parts", false, "--resume");
  expect(command + "--output parts --resume --alpha 1", false, "--alpha");
  expect(command + "--output parts --resume", true, "saved");
  for (const char* file : {"adapter_model.safetensors", "loss.csv"})
    EXPECT_TRUE(read_file(folder.path() / "parts" / file) == read_file(folder.path() / "whole" / file)) << file;
  for (const auto& [name, info] : list_safetensors(folder.path() / "whole/checkpoint.safetensors"))
    EXPECT_TRUE(!name.starts_with("model.") || name.find("lora_") != std::string::npos || name.ends_with("_dtype"))
        << name;
}

TEST_F(LanguagePrograms, FinetuneReadsJsonLines) {
  folder.write("a.jsonl", "\xef\xbb\xbf{\"prompt\": \"A?\", \"completion\": \" YES\"}\r\n\r\n{\"text\": \"NO\"}\r\n");
  expect("finetune" + model + "a.jsonl --length 8 --held-out 0", true, "saved");
  expect("finetune" + model + "a.jsonl --length 4 --output other", false, "line 1: it has 7 tokens");
  expect("finetune" + model + "a.jsonl --length 8", false, "holds an earlier run");
  folder.write("b.jsonl", "{\"text\": \"A\"}\n{\"messages\": []}\n");
  expect("finetune" + model + "b.jsonl --output other", false, "line 2: it needs");
  expect("finetune" + model + "tide.txt --merged '" + gpt2.path().string() + "/'", false, "must be two");
}

TEST_F(LanguagePrograms, EmbedFindsALine) {
  const ModelFolder bert("bert");
  folder.write("lines.txt", "HIGH WATER\n\nLOW WATER\n");
  expect("embed '" + bert.path().string() + "' lines.txt 'LOW WATER' --top 1 --dtype f32", true, "1.000  3: LOW WATER");
}

}  // namespace
}  // namespace ebb::test
