#include <ebb/ebb.hpp>
#include <ebb/models/models.hpp>

#include "models/folders.hpp"
#include "support/expect.hpp"

namespace ebb::test {
namespace {

using namespace models;

TEST(Adapters, OfPeftLoadSaveAndMerge) {
  const NoGrad no_grad;
  const Tensor ids = answer("ids");
  for (const std::string name : {"llama", "gpt2"}) {
    const ModelFolder folder(name);
    CausalLM model = load_causal_lm(folder.path());
    load_adapter(model, folder.adapter());
    EXPECT_MATCHES(model(ids), answer(name + ".adapted"), 2e-5);
    EXPECT_REFUSED(model.save_pretrained(folder.path() / "saved"), "has adapters");
    save_adapter(model, folder.path() / "again");
    for (const auto& [weight, values] : load_safetensors(folder.adapter()))
      EXPECT_MATCHES(load_safetensors(folder.path() / "again").at(weight), values.to(DType::f32));
    nn::remove_lora(model);
    EXPECT_MATCHES(model(ids), answer(name + ".logits"), 2e-5);
    load_adapter(model, folder.path() / "again");
    nn::merge_lora(model);
    model.save_pretrained(folder.path() / "saved");
    EXPECT_MATCHES(load_causal_lm(folder.path() / "saved")(ids), answer(name + ".adapted"), 2e-5);
  }
}

TEST(Adapters, BringAClassifiersHead) {
  const ModelFolder folder("bert");
  std::filesystem::path adapter = folder.adapter();
  for (int round = 0; round < 2; ++round) {
    Classifier model = load_classifier(folder.path());
    load_adapter(model, adapter);
    EXPECT_MATCHES(model(answer("bert.ids"), answer("mask"), answer("types")).detach(), answer("bert.adapted"), 2e-5);
    save_adapter(model, adapter = folder.path() / "again");
  }
}

TEST(Adapters, LoseNothingThatIsNewOrTrained) {
  const ModelFolder folder("bert");
  StateDict weights = folder.weights();
  std::erase_if(weights, [](const auto& named) { return named.first.starts_with("bert.pooler."); });
  folder.set_weights(weights);
  const auto load = [&] { return load_classifier(folder.path(), {.bits = 8, .labels = {"a", "b"}}); };
  Classifier model = load();
  nn::add_lora(model);
  EXPECT_REFUSED(save_adapter(model, folder.adapter()), "classifier.weight is new");
  nn::remove_lora(model);
  nn::add_lora(model, {.modules_to_save = {"classifier", "word_embeddings"}});
  save_adapter(model, folder.adapter());
  Classifier again = load();
  load_adapter(again, folder.adapter());
  EXPECT_MATCHES(again(answer("bert.ids")).detach(), model(answer("bert.ids")).detach());
  model.get_submodule("bert.embeddings.LayerNorm").set_requires_grad(true);
  EXPECT_REFUSED(save_adapter(model, folder.adapter()), "LayerNorm.weight trains");
  nn::remove_lora(again);
  EXPECT_REFUSED(again.save_pretrained(folder.adapter()), "holds an adapter");
}

TEST(Adapters, TrainAsInPeft) {
  const ModelFolder folder("llama");
  CausalLM model = load_causal_lm(folder.path());
  load_adapter(model, folder.adapter());
  optim::AdamW optimizer(model.parameters(), {.lr = 1e-2});
  const auto step = capture([&](const Tensor& ids) {
    optimizer.zero_grad();
    const Tensor loss = model.loss(ids);
    loss.backward();
    optimizer.step();
    return loss.detach();
  });
  for (const Tensor& expected : unbind(answer("llama.losses"))) EXPECT_MATCHES(step(answer("ids")), expected, 1e-4);
}

TEST(Adapters, OnATiedHeadUntieIt) {
  const ModelFolder folder("qwen2");
  const Tensor ids = answer("ids");
  for (const nn::LoraOptions& options :
       {nn::LoraOptions{.target_modules = {"lm_head"}}, {.modules_to_save = {"lm_head"}}}) {
    CausalLM model = load_causal_lm(folder.path());
    nn::add_lora(model, options);
    const Tensor loss = model.loss(ids);
    EXPECT_MATCHES(loss.detach(), answer("qwen2.loss"), 1e-5);
    loss.backward();
    optim::SGD(model.parameters(), {.lr = 0.1}).step();
    const Tensor trained = model(ids).detach();
    EXPECT_LT(model.loss(ids).item<double>(), loss.item<double>());
    nn::merge_lora(model);
    model.save_pretrained(folder.path() / "saved");
    EXPECT_MATCHES(load_causal_lm(folder.path() / "saved")(ids).detach(), trained, 2e-5);
    EXPECT_MATCHES(model.parameters()[0].to(DType::bf16), folder.weights().at("model.embed_tokens.weight"));
  }
}

TEST(Adapters, ThatDoNotFitChangeNothing) {
  const ModelFolder folder("llama");
  CausalLM model = load_causal_lm(folder.path());
  for (const auto& [key, value, cause] :
       std::vector<std::tuple<const char*, Json, const char*>>{{"use_dora", true, "use_dora"},
                                                               {"peft_type", "IA3", "IA3"},
                                                               {"init_lora_weights", "pissa", "pissa"},
                                                               {"rank_pattern", {{"q_proj", 4}}, "rank_pattern"},
                                                               {"r", 3, "shape"}}) {
    Json config = model_settings("llama").at("adapter");
    config[key] = value;
    folder.write("adapter/adapter_config.json", config.dump());
    EXPECT_REFUSED(load_adapter(model, folder.adapter()), cause);
  }
  EXPECT_REFUSED(load_adapter(model, ModelFolder("gpt2").adapter()), "c_attn");
  EXPECT_REFUSED(save_adapter(model, folder.path()), "no adapters");
  EXPECT_TRUE(std::ranges::all_of(model.parameters(), &Tensor::requires_grad));
  EXPECT_MATCHES(model(answer("ids")).detach(), answer("llama.logits"), 2e-5);
}

}  // namespace
}  // namespace ebb::test
