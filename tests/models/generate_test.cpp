#include <ebb/ebb.hpp>
#include <ebb/models/models.hpp>

#include "models/folders.hpp"
#include "support/expect.hpp"

namespace ebb::test {
namespace {

using namespace models;
using Text = std::vector<int64_t>;

class Generate : public testing::Test {
 protected:
  CausalLM model = load_causal_lm(ModelFolder("llama").path());
  Text greedy = answer("llama.greedy").to_vector<int64_t>();
  Text prompt{greedy.begin(), greedy.begin() + 5};
};

TEST_F(Generate, EndsAtAStopTokenOrWhenCancelled) {
  const Text stopped(greedy.begin(), greedy.begin() + 6);
  EXPECT_EQ(generate(model, prompt, {.stop_tokens = Text{greedy[5]}}), stopped);
  EXPECT_GT(generate(model, prompt, {.min_new_tokens = 3, .stop_tokens = Text{greedy[5]}}).size(), 8U);
  EXPECT_EQ(generate(model, prompt, {.max_new_tokens = 0}), prompt);
  Text seen = prompt;
  const auto take_three = [&](size_t /*prompt*/, int64_t token) {
    seen.push_back(token);
    return seen.size() < 8;
  };
  EXPECT_EQ(generate(model, prompt, {.min_new_tokens = 9, .on_token = take_three}),
            Text(greedy.begin(), greedy.begin() + 8));
  EXPECT_EQ(seen, Text(greedy.begin(), greedy.begin() + 8));
  EXPECT_EQ(model.eos_token_ids(), Text{2});
}

TEST_F(Generate, ABatchGivesEachPromptItsOwnTextUpToTheContext) {
  const std::vector<Text> prompts{Text(44, 7), prompt, {9}, Text(20, 30)};
  for (const char* name : {"qwen2", "gpt2"}) {
    const CausalLM own = load_causal_lm(ModelFolder(name).path());
    const GenerateOptions options{.max_new_tokens = 100, .stop_tokens = Text{}};
    const std::vector<Text> texts = generate_batch(own, prompts, options);
    for (size_t i = 0; i < prompts.size(); ++i) {
      EXPECT_EQ(texts[i], generate(own, prompts[i], options)) << name;
      EXPECT_EQ(texts[i].size(), 48U);
    }
  }
}

TEST_F(Generate, ALongPromptGoesInParts) {
  const CausalLM own = load_causal_lm(ModelFolder("qwen3", {{"max_position_embeddings", 1000}}).path());
  const LocalSeed seed(1);
  const Tensor ids = randint(0, 64, {1, 530});
  EXPECT_EQ(generate(own, ids.to_vector<int64_t>(), {.max_new_tokens = 1}).back(),
            argmax(own(ids)[0][-1]).item<int64_t>());
}

TEST_F(Generate, DrawsFromTheRightDistribution) {
  constexpr int64_t kDraws = 1000;
  const Tensor logits = model(tensor<int64_t>({{9}})).detach()[0][0];
  const auto expect_shares = [&](GenerateOptions options, const Tensor& weights) {
    options.max_new_tokens = 1;
    options.seed = 3;
    Text drawn;
    for (const Text& text : generate_batch(model, std::vector<Text>(kDraws, {9}), options))
      drawn.push_back(text.back());
    const Tensor counts = bincount(tensor(drawn), {.minlength = 64});
    const Tensor expected = weights / sum(weights) * kDraws;
    EXPECT_TRUE(all(abs(counts - expected) <= 4.5 * sqrt(expected) + (expected > 0)).item<bool>())
        << counts << expected;
  };
  const Tensor sorted = sort(logits, 0, {.descending = true}).values;
  expect_shares({.temperature = 0.5}, exp(2 * logits));
  expect_shares({.top_k = 3}, exp(logits) * (logits >= sorted[2]));
  const auto of_two = sum(softmax(sorted, 0).slice(0, 0, 2)).item<double>();
  expect_shares({.top_p = of_two - 1e-4}, exp(logits) * (logits >= sorted[1]));
  expect_shares({.top_p = of_two + 1e-4}, exp(logits) * (logits >= sorted[2]));
  expect_shares({.top_k = 2, .top_p = 0.5}, (logits == sorted[0]).to(DType::f32));
  expect_shares({.temperature = 1e-300}, (logits == sorted[0]).to(DType::f32));
}

TEST_F(Generate, ASeedRepeatsATextAndLeavesTheSharedStream) {
  const Tensor before = get_rng_state();
  const auto with_seed = [&](uint64_t seed) {
    return generate(model, prompt, {.min_new_tokens = 9, .temperature = 1, .seed = seed});
  };
  EXPECT_EQ(with_seed(1), with_seed(1));
  EXPECT_NE(with_seed(1), with_seed(2));
  EXPECT_MATCHES(get_rng_state(), before);
}

TEST_F(Generate, RefusesBadRequests) {
  EXPECT_REFUSED(generate(model, Text(48, 5)), "context, which is 48");
  EXPECT_REFUSED(generate(model, {}), "at least one token");
  EXPECT_REFUSED(generate(model, {64}), "out of range");
  EXPECT_REFUSED(generate(model, prompt, {.temperature = -1}), "temperature");
  EXPECT_REFUSED(generate(model, prompt, {.top_k = 0}), "top_k");
  EXPECT_REFUSED(generate(model, prompt, {.top_p = 2}), "top_p");
  model.lm_head.weight.detach()[5] = NAN;
  EXPECT_REFUSED(generate(model, prompt), "not finite");
}

TEST(Tokenizer, RefusesWhatIsNotText) {
  const Tokenizer tokenizer = load_tokenizer(ModelFolder("llama").path());
  EXPECT_REFUSED(tokenizer.encode("AB\xff"), "not UTF-8 at byte 2");
  EXPECT_REFUSED(tokenizer.encode_batch({"A", "\xc3"}), "text 1");
  EXPECT_REFUSED(tokenizer.decode({-100}), "negative");
  EXPECT_EQ(tokenizer.encode_batch({}).input_ids.shape(), (Shape{0, 0}));
  EXPECT_EQ(tokenizer.eos_token_id(), 2);
}

TEST(PublicModel, SmolLm2GivesTransformersText) {
  const char* folder = std::getenv("EBB_SMOLLM2");  // NOLINT(concurrency-mt-unsafe)
  if (folder == nullptr) GTEST_SKIP() << "EBB_SMOLLM2 does not name the folder of HuggingFaceTB/SmolLM2-135M-Instruct";
  const Tokenizer tokenizer = load_tokenizer(folder);
  const Text prompt = tokenizer.encode("The capital of France is");
  EXPECT_EQ(
      tokenizer.decode(generate(load_causal_lm(folder), prompt, {.max_new_tokens = 16})),
      "The capital of France is Paris. Paris is the largest city in France and the capital of the French department");
  for (const LoadModelOptions& options : {LoadModelOptions{DType::bf16}, {.bits = 8}})
    EXPECT_EQ(tokenizer.decode({generate(load_causal_lm(folder, options), prompt, {.max_new_tokens = 1}).back()}),
              " Paris");
}

}  // namespace
}  // namespace ebb::test
