#pragma once

#include <ebb/train/callbacks.hpp>
#include <variant>

namespace ebb::train {

/// How a sample is shown: as a picture that save_image() takes, or as text.
using Exhibit = std::variant<Tensor, std::string>;

/// What write_report() shows. Only the history is needed.
struct Report {
  std::string title = "Training";
  History history{};
  /// A classifier's, on samples that it was not trained on. They give the confusion matrix. A regressor's are ignored.
  Predictions predictions{};
  /// The name of each label. By default its number.
  std::vector<std::string> classes{};
  /// With it, the page also shows the worst mistakes. `sample` is a position among the predictions.
  std::function<Exhibit(int64_t sample)> exhibit{};
  /// Each step's loss, for a run with few epochs.
  std::vector<double> step_losses{};
};

/// Writes one page of HTML that needs no other file.
void write_report(const std::filesystem::path& path, const Report& report);

}  // namespace ebb::train
