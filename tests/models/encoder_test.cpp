#include <ebb/ebb.hpp>
#include <ebb/models/models.hpp>

#include "models/folders.hpp"
#include "support/expect.hpp"

namespace ebb::test {
namespace {

using namespace models;

class Encoders : public testing::TestWithParam<std::string> {
 protected:
  static Tensor own(const std::string& name) { return answer(GetParam() + "." + name); }

  ModelFolder folder{GetParam()};
  Tensor ids = own("ids"), mask = answer("mask"), types = answer("types");
};

INSTANTIATE_TEST_SUITE_P(Models, Encoders, testing::Values("bert", "roberta"),
                         [](const auto& test) { return test.param; });

TEST_P(Encoders, MatchTransformers) {
  EXPECT_MATCHES(load_encoder(folder.path())(ids, mask, types).detach(), own("states"), 2e-5);
  const Classifier classifier = load_classifier(folder.path());
  const Tensor logits = classifier(ids, mask, types);
  nn::cross_entropy(logits, tensor<int64_t>({2, 0})).backward();
  EXPECT_MATCHES(logits.detach(), own("logits"), 2e-5);
  EXPECT_MATCHES(classifier.parameters()[0].grad(), own("gradient"), 1e-5);
  EXPECT_REFUSED(classifier(ones({1, classifier.context_length() + 1}, {DType::i64})), "past the model's context");
}

TEST_P(Encoders, PoolAsTheFolderSays) {
  const NoGrad no_grad;
  const Tensor states = own("states")[1].slice(0, 0, 6);
  const EncodedBatch batch{ids, mask, types};
  EXPECT_MATCHES(load_encoder(folder.path()).embed(batch)[1], mean(states, 0), 2e-5);
  EXPECT_MATCHES(load_encoder(folder.path()).embed(batch, {Pooling::max})[1], amax(states, 0), 2e-5);
  folder.write("modules.json", R"([{"type": "s.Transformer"}, {"type": "s.Pooling"}, {"type": "s.Normalize"}])");
  folder.write("1_Pooling/config.json", R"({"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false})");
  load_encoder(folder.path()).save_pretrained(folder.path() / "saved");
  EXPECT_MATCHES(load_encoder(folder.path() / "saved").embed(batch)[1], states[0] / norm(states[0]), 2e-5);
  load_encoder(ModelFolder(GetParam()).path()).save_pretrained(folder.path() / "saved");
  const auto to_left = [](const Tensor& rows) { return roll(rows.slice(0, 1), {4}, {1}); };
  EXPECT_MATCHES(load_encoder(folder.path() / "saved").embed({to_left(ids), to_left(mask), to_left(types)})[0],
                 mean(states, 0), 2e-5);
  folder.write("1_Pooling/config.json", R"({"pooling_mode_lasttoken": true})");
  EXPECT_REFUSED(load_encoder(folder.path()), "lasttoken");
  folder.write("modules.json", R"([{"type": "s.Dense"}])");
  EXPECT_REFUSED(load_encoder(folder.path()), "s.Dense");
}

TEST_P(Encoders, EmbedTextsOfMixedLengthsInTheirOrder) {
  const Encoder encoder = load_encoder(ModelFolder(GetParam(), {{"pad_token_id", 0}}).path());
  const Tokenizer tokenizer = load_tokenizer(folder.path());
  std::vector<std::string> texts(45);
  for (size_t i = 0; i < texts.size(); ++i)
    texts[i] = std::to_string(i) + std::string(i * 7 % 20 * 3, static_cast<char>('A' + i % 9));
  EXPECT_MATCHES(encoder.embed(tokenizer, texts),
                 encoder.embed(tokenizer.encode_batch(texts, {.max_length = encoder.context_length()})).detach(), 2e-5);
  folder.write("tokenizer_config.json", R"({"model_max_length": 2})");
  const Tensor cut = load_encoder(folder.path()).embed(tokenizer, {"AB", "ABC"});
  EXPECT_MATCHES(cut[0], cut[1], 1e-6);
  EXPECT_EQ(encoder.embed(tokenizer, {}).shape(), (Shape{0, 32}));
  EXPECT_REFUSED(encoder.embed(tokenizer, {"A", ""}), "text 1");
}

TEST_P(Encoders, GetANewHeadAndSaveIt) {
  load_encoder(folder.path()).save_pretrained(folder.path() / "bare");
  EXPECT_REFUSED(load_classifier(folder.path() / "bare"), "give the option labels");
  const Classifier fresh = load_classifier(folder.path() / "bare", {.labels = {"no", "yes"}});
  fresh.save_pretrained(folder.path() / "saved");
  const Classifier loaded = load_classifier(folder.path() / "saved");
  EXPECT_EQ(loaded.labels(), (std::vector<std::string>{"no", "yes"}));
  EXPECT_MATCHES(loaded(ids, mask).detach(), fresh(ids, mask).detach());
  EXPECT_TRUE(load_classifier(folder.path(), {.bits = 8, .labels = {"score"}}).parameters().back().requires_grad());
}

TEST(Encoder, ReadsOldNamesAndRefusesOtherKinds) {
  const ModelFolder folder("bert");
  StateDict weights = folder.weights();
  weights["bert.embeddings.LayerNorm.gamma"] = weights.extract("bert.embeddings.LayerNorm.weight").mapped();
  weights["cls.predictions.bias"] = weights["bert.embeddings.position_ids"] = ones({3});
  folder.set_weights(weights);
  EXPECT_MATCHES(load_encoder(folder.path())(answer("bert.ids"), answer("mask"), answer("types")).detach(),
                 answer("bert.states"), 2e-5);
  EXPECT_REFUSED(load_encoder(ModelFolder("bert", {{"position_embedding_type", "relative_key"}}).path()),
                 "relative_key");
  EXPECT_REFUSED(load_encoder(ModelFolder("bert", {{"is_decoder", true}}).path()), "is_decoder");
  EXPECT_REFUSED(load_encoder(ModelFolder("gpt2").path()), "\"gpt2\"");
  EXPECT_REFUSED(load_classifier(ModelFolder("bert", {{"architectures", {"BertForTokenClassification"}}}).path()),
                 "no head");
}

}  // namespace
}  // namespace ebb::test
