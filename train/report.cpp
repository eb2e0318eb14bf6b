#include <algorithm>
#include <cmath>
#include <ebb/datasets/image.hpp>
#include <ebb/nn/loss.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/histogram.hpp>
#include <ebb/tensor/io/atomic_file.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/softmax.hpp>
#include <ebb/tensor/sorting.hpp>
#include <ebb/train/report.hpp>
#include <iomanip>
#include <limits>
#include <set>
#include <sstream>

namespace ebb::train {

using namespace detail;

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

std::string percent(double share) {
  const int64_t hundredths = std::llround(10'000 * share);
  return join({hundredths / 100, ".", hundredths / 10 % 10, hundredths % 10, "%"});
}

std::string class_name(const Report& report, int64_t label) {
  return report.classes.empty() ? std::to_string(label) : escaped(report.classes[static_cast<size_t>(label)]);
}

struct Curve {
  const char* name;
  const char* colour;
  std::vector<double> values;  // NaN for none
};

/// Each value stands for `stride` steps or epochs.
void draw_chart(std::ostream& page, const std::string& title, const std::vector<Curve>& curves, double scale,
                size_t stride = 1) {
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

  page << "<h2>" << escaped(title);
  for (const Curve& curve : curves)
    page << " <small style='color:" << curve.colour << "'>● " << curve.name << "</small>";
  page << "</h2><svg width='440' viewBox='0 0 440 150' role='img'>";
  for (const double level : {low, (low + high) / 2, high}) {
    page << "<path stroke='#ddd' d='M" << kLeft << ' ' << y(level) << 'h' << kWidth << "'/><text text-anchor='end' x='"
         << kLeft - 6 << "' y='" << y(level) + 4 << "'>" << level << "</text>";
  }
  for (size_t epoch = 0; epoch < epochs; epoch += (epochs + 9) / 10)
    page << "<text text-anchor='middle' y='146' x='" << x(epoch) << "'>" << (epoch + 1) * stride << "</text>";
  for (const Curve& curve : curves) {
    std::ostringstream line;
    line.imbue(page.getloc());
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

/// One for each result, with its training and its validation together.
void draw_charts(std::ostream& page, const History& history) {
  std::set<std::string> names;
  for (const Metrics& metrics : history) {
    for (const auto& [name, value] : metrics) names.insert(name.substr(name.starts_with("val_") ? 4 : 0));
  }
  const auto draw = [&](const std::string& name, const std::string& title, double scale) {
    std::vector<Curve> curves;
    for (const auto& [prefix, curve] :
         {std::pair("", Curve{"training", "#3574b5", {}}), {"val_", {"held out", "#d2622a", {}}}}) {
      std::vector<double>& values = curves.emplace_back(curve).values;
      for (const Metrics& metrics : history) {
        const auto found = metrics.find(prefix + name);
        values.push_back(found != metrics.end() && std::isfinite(found->second) ? found->second : NAN);
      }
      if (std::ranges::all_of(values, [](double value) { return std::isnan(value); })) curves.pop_back();
    }
    draw_chart(page, title + " by epoch", curves, scale);
  };
  draw("loss", "Loss", 1);
  draw("accuracy", "Accuracy in %", 100);
  for (const std::string& name : names) {
    if (name != "loss" && name != "accuracy" && name != "lr") draw(name, name, 1);
  }
}

void draw_steps(std::ostream& page, const std::vector<double>& losses) {
  constexpr size_t kMostPoints = 60;
  const size_t stride = losses.size() / (kMostPoints + 1) + 1;
  Curve curve{"training", "#3574b5", std::vector<double>(losses.size() / stride)};
  for (size_t step = 0; step < curve.values.size() * stride; ++step)
    curve.values[step / stride] += (std::isfinite(losses[step]) ? losses[step] : NAN) / static_cast<double>(stride);
  draw_chart(page, "Loss by step", {curve}, 1, stride);
}

void draw_confusion(std::ostream& page, const Report& report) {
  constexpr int64_t kMostClasses = 40;
  const auto& [outputs, targets] = report.predictions;
  const Tensor guesses = argmax(outputs, 1);
  const int64_t classes = outputs.size(1);
  const Tensor support = bincount(targets, {.minlength = classes});
  const Tensor mistakes = bincount(masked_select(targets, guesses != targets), {.minlength = classes});
  const auto shown = sort(topk(mistakes, std::min(classes, kMostClasses)).indices).values.to_vector<int64_t>();
  const auto name = [&](int64_t label) { return class_name(report, label); };

  page << "<div class='matrix'><h2>Confusion <small>true classes down, predicted across"
       << (classes > kMostClasses ? "; those with the most mistakes" : "") << "</small></h2><table><thead><tr><th>";
  for (const int64_t guess : shown) page << "<th><div>" << name(guess) << "</div>";
  page << "<tbody>\n";
  for (const int64_t truth : shown) {
    const Tensor counts = bincount(masked_select(guesses, targets == truth), {.minlength = classes});
    page << "<tr><th>" << name(truth);
    for (const int64_t guess : shown) {
      const auto count = counts[guess].item<int64_t>();
      const double shade = std::sqrt(static_cast<double>(count) / std::max(support[truth].item<double>(), 1.0));
      page << "<td style='background:rgba(" << (truth == guess ? "70,140,210," : "230,90,60,") << 0.8 * shade << ")'>"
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
  const auto& [outputs, targets] = report.predictions;
  const auto [certainties, guesses] = max(softmax(outputs, 1), 1);
  const Tensor losses = nn::cross_entropy(outputs, targets, {.reduction = nn::Reduction::none});
  const int64_t count = std::min(sum(guesses != targets).item<int64_t>(), kMostMistakes);
  page << "<h2>The worst mistakes</h2><div class='mistakes'>" << (count == 0 ? "There are none." : "") << '\n';
  for (const int64_t sample : topk(where(guesses != targets, losses, -1), count).indices.to_vector<int64_t>()) {
    const auto name = [&](const Tensor& labels) { return class_name(report, labels[sample].item<int64_t>()); };
    draw_exhibit(page, report.exhibit(sample));
    page << "<figcaption>" << name(targets) << "<br><span>" << percent(certainties[sample].item<double>()) << ' '
         << name(guesses) << "</span></figcaption></figure>\n";
  }
  page << "</div>\n";
}

void check_predictions(const std::string& context, Report& report) {
  auto& [outputs, targets] = report.predictions;
  check(outputs.dim() == 2 && outputs.numel() > 0 && targets.defined() && !is_floating_point(targets.dtype()) &&
            targets.shape() == Shape{outputs.size(0)},
        context, "the predictions must be a classifier's: outputs [samples, classes] and integer targets [samples]");
  outputs = outputs.detach().to(Device::cpu).to(DType::f32);
  targets = targets.to(Device::cpu).to(DType::i64);
  const int64_t classes = outputs.size(1);
  check(report.classes.empty() || std::ssize(report.classes) == classes, context, "there are ", report.classes.size(),
        " names for ", classes, " classes");
  check(min(targets).item<int64_t>() >= 0 && max(targets).item<int64_t>() < classes, context,
        "the targets must be 0 to ", classes - 1);
}

}  // namespace

void write_report(const std::filesystem::path& path, const Report& report) {
  const std::string context = file_context("write_report", path);
  Report own = report;
  const auto& [outputs, targets] = own.predictions;
  if (targets.defined() && is_floating_point(targets.dtype())) own.predictions = {};
  if (outputs.defined()) check_predictions(context, own);
  std::ostringstream page;
  page.imbue(std::locale::classic());
  page << std::setprecision(3) << "<!doctype html>\n<html lang='en'><meta charset='utf-8'>"
       << "<meta name='viewport' content='width=device-width'><title>" << escaped(own.title) << "</title><style>"
       << kStyle << "</style>\n<h1>" << escaped(own.title) << "</h1>";
  if (outputs.defined()) {
    page << "<small>" << percent(accuracy(outputs, {{}, targets}).item<double>()) << " right, of " << targets.numel()
         << " held-out samples</small>";
  }
  page << "\n<div class='row'><div>";
  draw_steps(page, own.step_losses);
  draw_charts(page, own.history);
  page << "</div>";
  if (outputs.defined()) draw_confusion(page, own);
  page << "</div>";
  if (outputs.defined() && own.exhibit) draw_mistakes(page, own);
  write_whole_file(context, path, page.view());
}

}  // namespace ebb::train
