#include <ebb/ebb.hpp>
#include <ebb/models/models.hpp>

#include "models/folders.hpp"
#include "support/expect.hpp"

namespace ebb::test {
namespace {

using namespace models;

class Decoders : public testing::TestWithParam<std::string> {
 protected:
  static Tensor own(const std::string& name) { return answer(GetParam() + "." + name); }

  ModelFolder folder{GetParam()};
  CausalLM model = load_causal_lm(folder.path());
  Tensor ids = answer("ids");
};

INSTANTIATE_TEST_SUITE_P(Models, Decoders, testing::Values("llama", "qwen2", "qwen3", "gpt2"),
                         [](const auto& test) { return test.param; });

TEST_P(Decoders, MatchTransformers) {
  EXPECT_MATCHES(model(ids).detach(), own("logits"), 2e-5);
  const Tensor loss = model.loss(ids);
  loss.backward();
  EXPECT_MATCHES(loss.detach(), own("loss"), 1e-5);
  EXPECT_MATCHES(model.parameters()[0].grad(), own("gradient"), 1e-5);
  for (const auto& [variant, changes] : model_settings(GetParam()).at("variants").items())
    EXPECT_MATCHES(load_causal_lm(ModelFolder(GetParam(), changes).path())(ids).detach().select(1, -1), own(variant),
                   2e-5)
        << variant;
}

TEST_P(Decoders, GenerateTransformersTokens) {
  const std::vector<int64_t> prompt = ids[0].slice(0, 0, 5).to_vector<int64_t>();
  EXPECT_MATCHES(tensor(generate(model, prompt, {.max_new_tokens = 24, .min_new_tokens = 24})), own("greedy"));
  EXPECT_MATCHES(
      tensor(generate(model, prompt, {.max_new_tokens = 24, .min_new_tokens = 24, .repetition_penalty = 1.5})),
      own("penalized"));
}

TEST_P(Decoders, ACacheGivesTheSameLogitsAsItGrows) {
  for_each_instruction_set([&] {
    KVCache cache(2);
    Tensors parts;
    for (const Tensor& part : split(ids, {1, 3, 1, 1, 4}, 1)) parts.push_back(model(part, {}, &cache));
    EXPECT_MATCHES(cat(parts, 1), own("logits"), 2e-5);
    cache.crop(9);
    cache.select(tensor<int64_t>({1}));
    EXPECT_MATCHES(model(ids.slice(0, 1).slice(1, 9), {}, &cache)[0][0], own("logits")[1][9], 2e-5);
    EXPECT_REFUSED(model(ids, {}, &cache), "another batch");
    EXPECT_EQ(cache.length(), 10);
  });
}

TEST_P(Decoders, PaddingOnEitherSideChangesNothing) {
  const NoGrad no_grad;
  const Tensor mask = answer("mask");
  const auto to_left = [](const Tensor& rows) { return stack({rows[0], roll(rows[1], {4})}); };
  EXPECT_MATCHES(model(to_left(ids), to_left(mask))[1].slice(0, 4), own("logits")[1].slice(0, 0, 6), 2e-5);
  const Tensor loss = model.loss(ids, {.labels = where(mask == 1, ids, -100)});
  EXPECT_MATCHES(model.loss(ids, {.attention_mask = mask}), loss, 1e-5);
  EXPECT_MATCHES(model.loss(to_left(ids), {.attention_mask = to_left(mask)}), loss, 1e-5);
}

TEST_P(Decoders, RunInEveryPrecisionAndSaveIt) {
  const NoGrad no_grad;
  const auto error_of = [&](const Tensor& logits) { return relative_error(logits, own("logits")); };
  for (const auto& [options, tolerance] :
       std::vector<std::pair<LoadModelOptions, double>>{{{DType::bf16}, 0.05},
                                                        {{DType::f16}, 0.01},
                                                        {{DType::f64}, 1e-5},
                                                        {{.bits = 8}, 0.05},
                                                        {{DType::bf16, Device::cpu, 4}, 0.5}}) {
    const CausalLM narrow = load_causal_lm(folder.path(), options);
    EXPECT_EQ(narrow(ids).dtype(), options.dtype);
    EXPECT_LT(error_of(narrow(ids)), tolerance);
    narrow.save_pretrained(folder.path() / "saved");
    EXPECT_LT(error_of(load_causal_lm(folder.path() / "saved")(ids)), tolerance);
    EXPECT_EQ(list_safetensors(folder.path() / "saved").size(), folder.weights().size());
  }
  const Autocast autocast;
  EXPECT_LT(error_of(model(ids)), 0.05);
}

TEST_P(Decoders, QuantizeAsTheyLoad) {
  nn::quantize(model, {.bits = 4});
  EXPECT_MATCHES(load_causal_lm(folder.path(), {.bits = 4})(ids).detach(), model(ids).detach());
}

TEST_P(Decoders, LoadingDrawsNothing) {
  const Tensor before = get_rng_state();
  EXPECT_FALSE(load_causal_lm(folder.path()).is_training());
  EXPECT_MATCHES(get_rng_state(), before);
}

TEST_P(Decoders, RefuseBadInput) {
  EXPECT_REFUSED(model(zeros({1, 49}, {DType::i64})), "49 tokens is past the model's context, which is 48");
  EXPECT_REFUSED(model(ids[0]), "[batch, length]");
  EXPECT_REFUSED(model(ids + 64), "out of range");
  EXPECT_REFUSED(model(ids, ids[0]), "mask must have the shape");
  EXPECT_REFUSED(model.loss(ids, {.labels = ids.slice(1, 1)}), "labels");
}

TEST(CausalLm, RefusesWhatItDoesNotImplement) {
  for (const auto& [model, changes, cause] : std::vector<std::array<const char*, 3>>{
           {"llama", R"({"model_type": "mistral"})", "\"mistral\""},
           {"bert", "{}", "\"bert\""},
           {"llama", R"({"rope_scaling": {"rope_type": "longrope"}})", "longrope"},
           {"llama", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor = 0.5"},
           {"llama", R"({"hidden_act": "mish"})", "hidden_act"},
           {"llama", R"({"quantization_config": {"bits": 4}})", "quantization_config"},
           {"llama", R"({"num_key_value_heads": 3})", "must divide"},
           {"llama", R"({"num_hidden_layers": 1000000})", "num_hidden_layers"},
           {"llama", R"({"num_hidden_layers": 1})", "is not a weight of this model"},
           {"llama", R"({"num_hidden_layers": 3})", "is missing"},
           {"llama", R"({"hidden_size": "32"})", "hidden_size must be an integer"},
           {"llama", R"({"intermediate_size": 41})", "has the shape"},
           {"llama", R"({"is_causal": false})", "is_causal"},
           {"qwen2", R"({"use_sliding_window": true})", "use_sliding_window"},
           {"qwen3", R"({"layer_types": ["full_attention", "sliding_attention"]})", "layer_types"},
           {"gpt2", R"({"add_cross_attention": true})", "add_cross_attention"}}) {
    EXPECT_REFUSED(load_causal_lm(ModelFolder(model, Json::parse(changes)).path()), cause);
  }
  const ModelFolder folder("llama");
  EXPECT_REFUSED(load_causal_lm(folder.path() / "none"), "not a folder");
  std::filesystem::remove(folder.path() / "model.safetensors");
  EXPECT_REFUSED(load_causal_lm(folder.path()), "no model.safetensors");
}

TEST(CausalLm, ReadsOlderAndShardedFiles) {
  const ModelFolder folder("gpt2");
  std::array<StateDict, 2> shards{StateDict{{"h.0.attn.bias", ones({1, 1, 4, 4})},
                                            {"lm_head.weight", folder.weights().at("transformer.wte.weight")}}};
  for (size_t i = 0; const auto& [name, values] : folder.weights())
    shards[i++ % 2][name.substr(name.find('.') + 1)] = values;
  std::filesystem::remove(folder.path() / "model.safetensors");
  Json index;
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::string file = std::to_string(i) + ".safetensors";
    save_safetensors(folder.path() / file, shards[i]);
    for (const auto& [name, values] : shards[i]) index["weight_map"][name] = file;
  }
  folder.write("model.safetensors.index.json", index.dump());
  const CausalLM model = load_causal_lm(folder.path());
  EXPECT_MATCHES(model(answer("ids")).detach(), answer("gpt2.logits"), 2e-5);
  EXPECT_EQ(model.lm_head.weight.data_ptr(), model.parameters()[0].data_ptr());
}

TEST(CausalLm, AnEmptyScalingHidesNoSetting) {
  const ModelFolder folder(
      "llama", Json::parse(R"({"rope_theta": null, "rope_scaling": {}, "rope_parameters": {"rope_theta": 500}})"));
  EXPECT_MATCHES(load_causal_lm(folder.path())(answer("ids")).detach(), answer("llama.logits"), 2e-5);
}

TEST(CausalLm, KeepsAHeadThatDiffersFromTheEmbeddings) {
  const CausalLM model = load_causal_lm(ModelFolder("llama", {{"tie_word_embeddings", true}}).path());
  EXPECT_MATCHES(model(answer("ids")).detach(), answer("llama.logits"), 2e-5);
}

}  // namespace
}  // namespace ebb::test
