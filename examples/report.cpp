#include "report.hpp"

#include <cmath>
#include <ebb/ml/metrics.hpp>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <limits>
#include <sstream>

namespace examples {

namespace {

constexpr const char* kStyle =
    R"(body{font:15px system-ui,sans-serif;color:#222;max-width:1080px;margin:24px auto;padding:0 16px}
h1{font-size:24px;margin:0}h2{font-size:17px;margin:24px 0 8px}small,figcaption span{color:#666}
.row{display:flex;flex-wrap:wrap;gap:12px 40px}svg{display:block;font-size:12px;max-width:100%}
.matrix{overflow-x:auto;max-width:100%}table{border-collapse:collapse;font-size:13px}
td{min-width:34px;height:30px;text-align:center;border:1px solid #eee}th{font-weight:400;text-align:right;padding:0 8px}
thead th{vertical-align:bottom;text-align:center;padding:6px 0}thead div{writing-mode:vertical-rl;rotate:180deg;margin:auto}
.mistakes{display:flex;flex-wrap:wrap;gap:12px}figure{margin:0;font-size:12px;overflow-wrap:anywhere;width:124px}
figure.text{width:340px}figure p{margin:0 0 4px;padding:8px;background:#f4f4f4;white-space:pre-line}
img{width:124px;image-rendering:pixelated;display:block;margin-bottom:4px})";

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    const bool is_special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    html += is_special ? "&#" + std::to_string(int{letter}) + ";" : std::string(1, letter);
  }
  return html;
}

struct Curve {
  const char* name;
  const char* colour;
  const std::vector<double>& values;
};

void draw_chart(std::ostream& page, const char* title, const std::vector<Curve>& curves, double scale) {
  constexpr int kLeft = 48;
  constexpr int kWidth = 380;
  constexpr int kHeight = 120;
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  for (const Curve& curve : curves) {
    for (const double value : curve.values) {
      low = std::fmin(low, value * scale);
      high = std::fmax(high, value * scale);
    }
  }
  if (low > high) return;
  const double margin = std::max((high - low) / 20, 0.01);
  const size_t epochs = curves[0].values.size();
  const auto x = [&](size_t epoch) {
    return kLeft + kWidth * (static_cast<double>(epoch) + 0.5) / static_cast<double>(epochs);
  };
  const auto y = [&](double value) { return 6 + kHeight * (high + margin - value) / (high - low + 2 * margin); };

  page << "<h2>" << title << " by epoch";
  for (const Curve& curve : curves)
    page << " <small style='color:" << curve.colour << "'>● " << curve.name << "</small>";
  page << "</h2><svg width='440' viewBox='0 0 440 150' role='img'>";
  for (const double level : {low, (low + high) / 2, high}) {
    page << "<path stroke='#ddd' d='M" << kLeft << ' ' << y(level) << 'h' << kWidth << "'/><text text-anchor='end' x='"
         << kLeft - 6 << "' y='" << y(level) + 4 << "'>" << level << "</text>";
  }
  for (size_t epoch = 0; epoch < epochs; epoch += (epochs + 9) / 10)
    page << "<text text-anchor='middle' y='146' x='" << x(epoch) << "'>" << epoch + 1 << "</text>";
  for (const Curve& curve : curves) {
    std::ostringstream line;
    for (size_t epoch = 0; epoch < epochs; ++epoch) {
      if (std::isnan(curve.values[epoch])) continue;
      const double height = y(curve.values[epoch] * scale);
      line << x(epoch) << ',' << height << ' ';
      page << "<circle r='2.5' fill='" << curve.colour << "' cx='" << x(epoch) << "' cy='" << height << "'/>";
    }
    page << "<polyline fill='none' stroke-width='2' stroke='" << curve.colour << "' points='" << line.str() << "'/>";
  }
  page << "</svg>\n";
}

void draw_confusion(std::ostream& page, const Report& report) {
  constexpr int64_t kMostClasses = 40;
  const Tensor guesses = argmax(report.evaluation.outputs, 1);
  const Tensor& targets = report.evaluation.targets;
  const int64_t classes = std::ssize(report.classes);
  const ml::ClassScores scores = ml::precision_recall_fscore_support(targets, guesses, {.labels = arange(classes)});
  const Tensor worst = sort(topk((1 - scores.recall) * scores.support, std::min(classes, kMostClasses)).indices).values;
  const Tensor counts = ml::confusion_matrix(targets, guesses, {.labels = worst});
  const auto shown = worst.to_vector<int64_t>();
  const auto name = [&](int64_t label) { return escaped(report.classes[static_cast<size_t>(label)]); };

  page << "<div class='matrix'><h2>Confusion <small>true classes down, predicted across"
       << (classes > kMostClasses ? "; those with the most mistakes" : "") << "</small></h2><table><thead><tr><th>";
  for (const int64_t guess : shown) page << "<th><div>" << name(guess) << "</div>";
  page << "<tbody>\n";
  for (int64_t row = 0; row < counts.size(0); ++row) {
    const auto truth = worst[row].item<int64_t>();
    page << "<tr><th>" << name(truth);
    for (int64_t column = 0; column < counts.size(1); ++column) {
      const auto count = counts[row][column].item<int64_t>();
      const double shade = std::sqrt(static_cast<double>(count) / std::max(scores.support[truth].item<double>(), 1.0));
      page << "<td style='background:rgba(" << (row == column ? "70,140,210," : "230,90,60,") << 0.8 * shade << ")'>"
           << (count > 0 ? std::to_string(count) : "");
    }
    page << '\n';
  }
  page << "</table></div>\n";
}

void draw_exhibit(std::ostream& page, const Exhibit& exhibit) {
  constexpr size_t kLongestText = 500;
  if (const auto* text = std::get_if<std::string>(&exhibit)) {
    size_t length = std::min(text->size(), kLongestText);
    while (length < text->size() && ((*text)[length] & 0xc0) == 0x80) ++length;  // to the end of a character
    page << "<figure class='text'><p>" << escaped(text->substr(0, length)) << (length < text->size() ? "…" : "")
         << "</p>";
    return;
  }
  constexpr std::string_view kDigits = "0123456789abcdef";
  page << "<figure><img alt='' src='data:image/png,";
  for (const char byte : datasets::encode_image(std::get<Tensor>(exhibit), "png"))
    page << '%' << kDigits[(byte >> 4) & 15] << kDigits[byte & 15];
  page << "'>";
}

void draw_mistakes(std::ostream& page, const Report& report) {
  constexpr int64_t kMostMistakes = 16;
  const auto& [outputs, targets] = report.evaluation;
  const auto [certainties, guesses] = max(softmax(outputs, 1), 1);
  const Tensor losses = nn::cross_entropy(outputs, targets, {.reduction = nn::Reduction::none});
  const int64_t count = std::min(sum(guesses != targets).item<int64_t>(), kMostMistakes);
  page << "<h2>The worst mistakes</h2><div class='mistakes'>" << (count == 0 ? "There are none." : "") << '\n';
  for (const int64_t sample : topk(where(guesses != targets, losses, -1), count).indices.to_vector<int64_t>()) {
    const auto name = [&](const Tensor& labels) {
      return escaped(report.classes[static_cast<size_t>(labels[sample].item<int64_t>())]);
    };
    draw_exhibit(page, report.exhibit(sample));
    page << "<figcaption>" << name(targets) << "<br><span>" << percent(certainties[sample].item<double>()) << ' '
         << name(guesses) << "</span></figcaption></figure>\n";
  }
  page << "</div>\n";
}

}  // namespace

void write_report(const std::string& path, const Report& report) {
  const History& history = report.history;
  std::ostringstream page;
  page << std::setprecision(3) << "<!doctype html>\n<html lang='en'><meta charset='utf-8'>"
       << "<meta name='viewport' content='width=device-width'><title>" << escaped(report.title) << "</title><style>"
       << kStyle << "</style>\n<h1>" << escaped(report.title) << "</h1><small>" << percent(report.evaluation.accuracy())
       << " right, of " << report.evaluation.targets.numel() << " held-out samples</small>\n<div class='row'><div>";
  draw_chart(page, "Loss", {{"training", "#3574b5", history.loss}, {"held out", "#d2622a", history.validation_loss}},
             1);
  draw_chart(page, "Accuracy in %", {{"held out", "#d2622a", history.validation_accuracy}}, 100);
  page << "</div>";
  draw_confusion(page, report);
  page << "</div>";
  draw_mistakes(page, report);

  const std::string partial = path + ".partial";
  std::ofstream file(partial);
  file << page.str();
  file.close();
  if (!file) {
    std::filesystem::remove(partial);
    throw Error("cannot write " + path);
  }
  std::filesystem::rename(partial, path);
  std::cout << "wrote " << path << '\n';
}

}  // namespace examples
