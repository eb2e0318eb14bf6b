// Finds the lines of a file that are closest in meaning to a query.

#include <iomanip>

#include "pretrained.hpp"

using namespace ebb;

int main(int argc, char** argv) try {
  examples::ModelChoice choice;
  std::string path;
  std::string encoding = "UTF-8";
  std::vector<std::string> queries;
  int64_t top = 5;
  CLI::App app("Searches the lines of a file by meaning.");
  app.option_defaults()->always_capture_default();
  choice.add_options(app);
  app.add_option("file", path, "A text file")->required();
  app.add_option("queries", queries, "Without any, each line of the standard input is one");
  app.add_option("--top", top, "Lines to print for each query")->check(examples::at_least(1));
  app.add_option("--encoding", encoding, "Of the file, such as UTF-16 or WINDOWS-1252");
  CLI11_PARSE(app, argc, argv);

  std::vector<std::string> lines;
  std::vector<int64_t> numbers;
  examples::for_each_line(datasets::load_text(path, {encoding}), [&](std::string_view line, int64_t number) {
    lines.emplace_back(line);
    numbers.push_back(number);
  });
  if (lines.empty()) throw Error(path + " has no text");
  choice.prepare(app);
  const models::Encoder encoder = models::load_encoder(choice.folder, choice.options);
  const models::Tokenizer tokenizer = models::load_tokenizer(choice.folder);
  const Tensor embeddings = encoder.embed(tokenizer, lines, {.normalize = true});

  const auto search = [&](const std::string& query) {
    const Tensor cosines = matmul(embeddings, encoder.embed(tokenizer, {query}, {.normalize = true})[0]);
    const auto [best, places] = topk(cosines.to(Device::cpu), std::min(top, cosines.size(0)));
    std::cout << query << '\n' << std::fixed << std::setprecision(3);
    for (int64_t i = 0; const int64_t place : places.to_vector<int64_t>())
      std::cout << "  " << best[i++].item<double>() << "  " << numbers[place] << ": " << lines[place] << '\n';
    std::cout << std::flush;
  };
  std::ranges::for_each(queries, search);
  for (std::string query; queries.empty() && std::getline(std::cin, query);) {
    if (!examples::is_blank(query)) search(query);
  }
  return 0;
} catch (const std::exception& error) {
  return examples::exit_status_for(error);
}
