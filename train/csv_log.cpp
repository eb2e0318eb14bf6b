#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ebb/datasets/csv.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/io/files.hpp>
#include <ebb/train/detail/main_process.hpp>
#include <set>

namespace ebb::train {

using namespace detail;

namespace {

class CsvLog {
 public:
  explicit CsvLog(std::filesystem::path path) : path_(std::move(path)) {}

  /// From the history, so that the epochs which a resumed run repeats do not stand twice.
  void rewrite(const Status& status) {
    std::error_code ignored;  // saving names the cause
    std::filesystem::create_directories(path_.parent_path(), ignored);
    names_ = {"loss"};
    for (const Metrics& metrics : status.history) {
      for (const auto& [name, value] : metrics) names_.insert(name);
    }
    const Tensor epochs = arange(1, std::ssize(status.history) + 1);
    std::vector<datasets::CsvColumn> columns{{"epoch", epochs}, {"step", epochs * status.steps_per_epoch}};
    for (const std::string& name : names_) {
      std::vector<double> values;
      for (const Metrics& metrics : status.history) values.push_back(value_of(metrics, name));
      columns.push_back({name, tensor(values)});
    }
    datasets::save_table(path_, columns);
  }

  void append(const Status& status) {
    const Metrics& metrics = status.history.back();
    if (!std::ranges::all_of(metrics, [&](const auto& result) { return names_.contains(result.first); }))
      return rewrite(status);
    std::string line = std::to_string(status.history.size()) + ',' + std::to_string(status.step);
    for (const std::string& name : names_) {
      std::array<char, 32> digits{','};
      line.append(digits.data(), std::to_chars(&digits[1], digits.data() + digits.size(), value_of(metrics, name)).ptr);
    }
    line += '\n';
    const FileHandle file(std::fopen(path_.c_str(), "ae"));
    check_errno(file && std::fputs(line.c_str(), file.get()) >= 0 && std::fflush(file.get()) == 0,
                file_context("csv_log", path_));
  }

 private:
  static double value_of(const Metrics& metrics, const std::string& name) {
    return metrics.contains(name) ? metrics.at(name) : NAN;
  }

  std::filesystem::path path_;
  std::set<std::string> names_;
};

}  // namespace

Callback csv_log(const std::filesystem::path& path) {
  const auto log = std::make_shared<CsvLog>(path);
  return {.on_start = in_main_process(log, &CsvLog::rewrite), .on_epoch = in_main_process(log, &CsvLog::append)};
}

}  // namespace ebb::train
