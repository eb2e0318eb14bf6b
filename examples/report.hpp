#pragma once

#include "training.hpp"

namespace examples {

/// How a sample is shown: as a picture [channels, height, width], or as text.
using Exhibit = std::variant<Tensor, std::string>;

struct Report {
  std::string title;
  std::vector<std::string> classes;
  History history;
  /// Of samples that were not trained on.
  Evaluation evaluation;
  std::function<Exhibit(int64_t sample)> exhibit;
};

/// One page of HTML that needs no other file: the curves, the confusion matrix and the worst mistakes.
void write_report(const std::string& path, const Report& report);

}  // namespace examples
