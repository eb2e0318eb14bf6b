#include <ebb/models/tokenizers/components.hpp>

namespace ebb::detail::models {
namespace {

std::vector<Template::Slot> read_slots(const Settings& processor, std::string_view key, size_t texts) {
  std::vector<Template::Slot> slots;
  for (const Json& json : processor.list(key)) {
    const bool is_text = json.contains("Sequence");
    const Settings slot(Settings(json).at(is_text ? "Sequence" : "SpecialToken"));
    Template::Slot& own = slots.emplace_back(Template::Slot{{}, slot.integer("type_id")});
    if (is_text) {
      own.text = slot.text("id") == "A" ? 0 : 1;
      expect(own.text < texts, "the template for one text has a second");
    } else {
      own.ids = Settings(Settings(processor.at("special_tokens")).at(slot.text("id"))).at("ids").get<Ids>();
    }
  }
  return slots;
}

Template bert_template(const Settings& settings, bool is_roberta) {
  const auto token = [&](std::string_view name, int64_t type_id) {
    return Template::Slot{{}, type_id, {settings.at(name).at(1).get<int64_t>()}};
  };
  Template result{{token("cls", 0), {0, 0}, token("sep", 0)}};
  result.pair = result.single;
  const int64_t second = is_roberta ? 0 : 1;
  if (is_roberta) result.pair.push_back(token("sep", 0));
  result.pair.insert(result.pair.end(), {{1, second}, token("sep", second)});
  return result;
}

}  // namespace

void read_post_processor(const Json& json, Template& result) {
  const Settings settings(json);
  const std::string type = settings.text("type");
  if (type == "ByteLevel") return;  // which changes only offsets
  if (type == "Sequence") {
    for (const Json& step : settings.list("processors")) read_post_processor(step, result);
    return;
  }
  if (result.single.size() > 1) refuse_component("post-processor", type + " after another that adds tokens");
  if (type == "TemplateProcessing") {
    result = {read_slots(settings, "single", 1), read_slots(settings, "pair", 2)};
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    result = bert_template(settings, type == "RobertaProcessing");
  } else {
    refuse_component("post-processor", type);
  }
}

}  // namespace ebb::detail::models
