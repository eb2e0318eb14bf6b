#include <ebb/datasets/detail/folders.hpp>
#include <ebb/datasets/detail/text_file.hpp>
#include <ebb/datasets/imdb.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/io/files.hpp>

namespace ebb::datasets {

using namespace detail;

namespace fs = std::filesystem;

namespace {

std::string with_line_breaks(std::string_view rest) {
  constexpr std::string_view kTag = "<br />";
  std::string text;
  for (size_t at = rest.find(kTag); at != std::string_view::npos; at = rest.find(kTag)) {
    text.append(rest.substr(0, at)).push_back('\n');
    rest.remove_prefix(at + kTag.size());
  }
  return text.append(rest);
}

fs::path find_folder(const std::string& context, const fs::path& above, const std::string& name) {
  const std::optional<fs::path> found = find_entry(context, above, name, fs::file_type::directory);
  check(found.has_value(), context, above.string(), " has no folder \"", name,
        "\"; expected train/neg, train/pos, test/neg and test/pos");
  return *found;
}

}  // namespace

Reviews imdb(const fs::path& folder, const ImdbOptions& options) {
  const std::string context = file_context("imdb", folder);
  Reviews reviews;
  int64_t bytes = 0;
  for (const auto& [name, split] : {std::pair("train", &reviews.train), {"test", &reviews.test}}) {
    const fs::path above = find_folder(context, folder, name);
    std::vector<int64_t> labels;
    for (size_t label = 0; label < reviews.classes.size(); ++label) {
      const fs::path own = find_folder(context, above, reviews.classes[label]);
      for (const fs::directory_entry& file : entries_of(context, own)) {
        if (ascii_lower(file.path().extension().string()) != ".txt") continue;
        const std::string text = read_text(file_context("imdb", file), file, options.encoding, options.max_bytes);
        bytes += std::ssize(text);
        check(bytes <= options.max_bytes, context, "the texts take more than max_bytes, ", options.max_bytes);
        split->texts.push_back(with_line_breaks(text));
      }
      check(split->texts.size() > labels.size(), context, own.string(), " has no .txt file");
      labels.resize(split->texts.size(), static_cast<int64_t>(label));
    }
    split->labels = tensor(labels);
  }
  return reviews;
}

}  // namespace ebb::datasets
