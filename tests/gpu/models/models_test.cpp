#include <ebb/ebb.hpp>
#include <ebb/models/models.hpp>

#include "gpu/compare.hpp"
#include "models/folders.hpp"

namespace ebb::test {
namespace {

Tensor on_host(const Tensor& values) { return values.detach().to(Device::cpu); }

TEST(GpuModels, DecodersRunTrainAndGenerate) {
  const Tensor ids = answer("ids").to(gpu());
  for (const std::string name : {"llama", "qwen3", "gpt2"}) {
    const models::CausalLM model = models::load_causal_lm(ModelFolder(name).path(), {.device = gpu()});
    EXPECT_MATCHES(on_host(model(ids)), answer(name + ".logits"), 5e-5) << name;
    model.loss(ids).backward();
    EXPECT_MATCHES(on_host(model.parameters()[0].grad()), answer(name + ".gradient"), 1e-5) << name;
    const Tensor greedy = answer(name + ".greedy");
    const auto start = [&](int64_t length) { return greedy.slice(0, 0, length).to_vector<int64_t>(); };
    const auto second_ends = [](size_t prompt, int64_t /*token*/) { return prompt == 0; };
    EXPECT_EQ(models::generate_batch(model, {start(5), start(7)},
                                     {.max_new_tokens = 3, .min_new_tokens = 3, .on_token = second_ends}),
              (std::vector{start(8), start(8)}))
        << name;
  }
}

TEST(GpuModels, AnAdapterTrainsOverHalvesAndQuantizedWeights) {
  const ModelFolder folder("llama");
  for (const std::optional<int> bits : {std::optional<int>(), {8}}) {
    models::CausalLM model = models::load_causal_lm(folder.path(), {DType::bf16, gpu(), bits});
    models::load_adapter(model, folder.adapter());
    optim::AdamW optimizer(model.parameters(), {.lr = 1e-2});
    const auto step = capture([&](const Tensor& ids) {
      optimizer.zero_grad();
      const Tensor loss = model.loss(ids);
      loss.backward();
      optimizer.step();
      return loss;
    });
    for (int64_t i = 0; i < 3; ++i)
      EXPECT_MATCHES(on_host(step(answer("ids").to(gpu()))), answer("llama.losses")[i], 1e-2);
    nn::merge_lora(model);
    EXPECT_EQ(models::generate(model, {5, 6}, {.max_new_tokens = 2, .min_new_tokens = 2}).size(), 4U);
  }
}

TEST(GpuModels, EncodersRun) {
  const ModelFolder folder("roberta");
  const models::Classifier classifier = models::load_classifier(folder.path(), {.device = gpu()});
  EXPECT_MATCHES(
      on_host(classifier(answer("roberta.ids").to(gpu()), answer("mask").to(gpu()), answer("types").to(gpu()))),
      answer("roberta.logits"), 5e-5);
  const auto embed_on = [&](Device device) {
    return models::load_encoder(folder.path(), {.device = device})
        .embed(models::load_tokenizer(folder.path()), {"ABC", "D", "EFG"});
  };
  EXPECT_MATCHES(on_host(embed_on(gpu())), embed_on(Device::cpu), 5e-5);
}

}  // namespace
}  // namespace ebb::test
