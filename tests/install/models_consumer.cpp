// Cuts a text with a regular expression, through an installed Ebb.

#include <ebb/models/models.hpp>
#include <fstream>

int main() try {
  std::ofstream("tokenizer.json") << R"({"pre_tokenizer": {"type": "Whitespace"},
      "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}})";
  return ebb::models::load_tokenizer(".").encode("ab a b") == std::vector<int64_t>{2, 0, 1} ? 0 : 1;
} catch (const std::exception&) {
  return 1;
}
