// Answers each line of JSON on the standard input with one on the standard output. support.py is the other side.

#include <ebb/ebb.hpp>
#include <ebb/models/models.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

using namespace ebb;
using Json = nlohmann::json;
using Ids = std::vector<int64_t>;

namespace {

std::string path_in(const Json& request, const char* key) { return request.at(key); }

Json rows_of(const Tensor& matrix) {
  Json rows = Json::array();
  for (const Tensor& row : unbind(matrix)) rows.push_back(row.to_vector<int64_t>());
  return rows;
}

models::EncodedBatch batch_for(const models::Tokenizer& tokenizer, const Json& request) {
  return tokenizer.encode_batch(
      request.at("texts"),
      {.add_special_tokens = request.value("add_special_tokens", true),
       .max_length = request.contains("max_length") ? std::optional<int64_t>(request["max_length"]) : std::nullopt,
       .split_special_tokens = request.value("split_special_tokens", false),
       .text_pairs = request.value("pairs", std::vector<std::string>()),
       .padding_side = request.value("left", false) ? models::PaddingSide::left : models::PaddingSide::right});
}

Json decode(const models::Tokenizer& tokenizer, const Json& request) {
  const models::DecodeOptions options{request.at("skip_special_tokens")};
  models::DecodeStream stream(tokenizer, options);
  Json answers = Json::array();
  for (const Ids& ids : request.at("ids").get<std::vector<Ids>>()) {
    std::vector<std::string> pieces;
    pieces.reserve(ids.size() + 1);
    for (const int64_t id : ids) pieces.push_back(stream.step(id));
    pieces.push_back(stream.finish());
    answers.push_back({{"text", tokenizer.decode(ids, options)}, {"pieces", pieces}});
  }
  return answers;
}

models::LoadModelOptions options_in(const Json& request) {
  return {.dtype = request.value("bf16", false) ? DType::bf16 : DType::f32,
          .bits = request.contains("bits") ? std::optional<int>(request["bits"]) : std::nullopt};
}

/// Trains on the "batches" of the input file, if it has any, and then runs its "ids".
Json run_causal(const Json& request) {
  models::CausalLM model = models::load_causal_lm(path_in(request, "folder"), options_in(request));
  if (request.contains("adapter")) models::load_adapter(model, path_in(request, "adapter"));
  if (request.contains("targets")) nn::add_lora(model, {.r = 4, .target_modules = request["targets"]});
  const StateDict inputs = load_safetensors(path_in(request, "inputs"));
  Json answer;
  if (inputs.contains("batches")) {
    optim::AdamW optimizer(model.parameters(), {.lr = 1e-3});
    for (const Tensor& ids : unbind(inputs.at("batches"))) {
      optimizer.zero_grad();
      const Tensor loss = model.loss(ids);
      loss.backward();
      optimizer.step();
      answer["losses"].push_back(loss.item<double>());
    }
  }
  const NoGrad no_grad;
  const Tensor ids = inputs.at("ids");
  save_safetensors(path_in(request, "outputs"), {{"logits", model(ids).to(DType::f32)}});
  answer["tokens"] = models::generate(model, ids[0].to_vector<int64_t>(), {.max_new_tokens = 64, .min_new_tokens = 64});
  if (request.contains("save_adapter")) models::save_adapter(model, path_in(request, "save_adapter"));
  if (request.contains("save") && nn::lora_options(model)) nn::merge_lora(model);
  if (request.contains("save")) model.save_pretrained(path_in(request, "save"));
  return answer;
}

Json run_encoder(const Json& request) {
  const NoGrad no_grad;
  const std::string folder = path_in(request, "folder");
  const models::Tokenizer tokenizer = models::load_tokenizer(folder);
  const models::EncodedBatch batch = batch_for(tokenizer, request);
  const auto& [ids, mask, types] = batch;
  const models::Encoder encoder = models::load_encoder(folder);
  const models::Classifier classifier = models::load_classifier(folder, {.labels = request.at("labels")});
  save_safetensors(path_in(request, "outputs"), {{"states", encoder(ids, mask, types)},
                                                 {"embeddings", encoder.embed(tokenizer, request.at("texts"))},
                                                 {"logits", classifier(ids, mask, types)}});
  encoder.save_pretrained(path_in(request, "save") + "/encoder");
  classifier.save_pretrained(path_in(request, "save") + "/classifier");
  tokenizer.save_pretrained(path_in(request, "save") + "/classifier");
  return {};
}

Json answer_to(const Json& request, std::optional<models::Tokenizer>& current) try {
  const std::string task = request.at("task");
  if (task == "causal") return run_causal(request);
  if (task == "encoder") return run_encoder(request);
  if (task == "load_tokenizer") current = models::load_tokenizer(path_in(request, "path"));
  if (!current) throw Error("no tokenizer is loaded");
  if (task == "decode") return decode(*current, request);
  if (task == "encode") {
    Json ids = Json::array();
    for (const Json& text : request.at("texts")) ids.push_back(current->encode(text.get<std::string>()));
    return ids;
  }
  if (task != "encode_batch") return {{"size", current->vocab_size()}, {"pad", current->pad_token_id()}};
  const auto [ids, mask, types] = batch_for(*current, request);
  return {{"ids", rows_of(ids)}, {"attention_mask", rows_of(mask)}, {"type_ids", rows_of(types)}};
} catch (const Error& error) {
  return {{"error", error.what()}};
}

}  // namespace

int main() try {
  std::ios::sync_with_stdio(false);
  std::optional<models::Tokenizer> tokenizer;
  // Printing JSON throws unless each string is UTF-8.
  for (std::string line; std::getline(std::cin, line);)
    std::cout << answer_to(Json::parse(line), tokenizer).dump() << '\n' << std::flush;
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
