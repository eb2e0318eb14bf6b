#include <algorithm>
#include <charconv>
#include <cmath>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/print.hpp>
#include <limits>
#include <ostream>

namespace ebb {
namespace {

constexpr int64_t kMostShownWhole = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 80;
constexpr std::string_view kPrefix = "tensor(";

/// One notation for all, so that the columns line up.
std::vector<std::string> real_cells(const std::vector<double>& values) {
  double smallest = std::numeric_limits<double>::infinity();
  double largest = 0;
  bool all_whole = true;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    smallest = std::min(smallest, std::abs(value));
    largest = std::max(largest, std::abs(value));
    all_whole = all_whole && value == std::round(value);
  }
  const bool scientific = largest > 1e8 || smallest < 1e-4;
  const bool bare = all_whole && !scientific;

  std::vector<std::string> cells;
  for (const double value : values) {
    std::array<char, 32> digits{};
    const auto format = scientific ? std::chars_format::scientific : std::chars_format::fixed;
    const std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value, format, bare ? 0 : 4).ptr);
    cells.push_back(std::isnan(value) ? "nan" : text + (bare && std::isfinite(value) ? "." : ""));
  }
  return cells;
}

std::vector<std::string> complex_cells(const Tensor& tensor) {
  std::vector<std::string> cells = real_cells(real(tensor).to_vector<double>());
  auto cell = cells.begin();
  for (const std::string& part : real_cells(imag(tensor).to_vector<double>()))
    *cell++ += (part.starts_with('-') ? "" : "+") + part + "j";
  return cells;
}

std::vector<std::string> cells_of(const Tensor& tensor) {
  if (is_complex(tensor.dtype())) return complex_cells(tensor);
  if (is_floating_point(tensor.dtype())) return real_cells(tensor.to_vector<double>());
  std::vector<std::string> cells;
  for (const int64_t value : tensor.to_vector<int64_t>()) {
    const char* truth = value != 0 ? "true" : "false";
    cells.push_back(tensor.dtype() == DType::boolean ? truth : std::to_string(value));
  }
  return cells;
}

class Printer {
 public:
  explicit Printer(const Tensor& tensor) : full_shape_(tensor.shape()), shown_(tensor.detach()) {
    for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
      if (tensor.numel() > kMostShownWhole && tensor.size(dim) > 2 * kEdgeItems) {
        shown_ = cat({shown_.slice(dim, 0, kEdgeItems), shown_.slice(dim, -kEdgeItems)}, dim);
      }
    }
    cells_ = cells_of(shown_);
    for (const std::string& cell : cells_) width_ = std::max(width_, cell.size());
  }

  bool shows_all() const { return shown_.shape() == full_shape_; }

  void write(std::string& text, int64_t dim = 0) {
    if (dim == shown_.dim()) {
      const std::string& cell = cells_[next_cell_++];
      text.append(width_ - cell.size(), ' ') += cell;
      return;
    }
    text += '[';
    for (int64_t i = 0; i < shown_.size(dim); ++i) {
      if (i > 0) separate(text, dim);
      if (i == kEdgeItems && shown_.size(dim) != full_shape_[dim]) separate(text += "...", dim);
      write(text, dim + 1);
    }
    text += ']';
  }

 private:
  void separate(std::string& text, int64_t dim) const {
    text += ',';
    const auto inner_dims = static_cast<size_t>(shown_.dim() - 1 - dim);
    const size_t line_length = text.size() - (text.rfind('\n') + 1);
    if (inner_dims == 0 && line_length + width_ + 2 <= kLineWidth) {
      text += ' ';
    } else {
      text.append(std::max<size_t>(inner_dims, 1), '\n').append(kPrefix.size() + static_cast<size_t>(dim) + 1, ' ');
    }
  }

  Shape full_shape_;
  Tensor shown_;
  std::vector<std::string> cells_;
  size_t width_ = 0;
  size_t next_cell_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "tensor(undefined)";
  std::string text(kPrefix);
  bool shape_is_evident = false;
  if (tensor.numel() == 0) {
    text += "[]";
  } else if (tensor.device() == Device::meta) {
    text += "...";
  } else {
    Printer printer(tensor);
    printer.write(text);
    shape_is_evident = printer.shows_all();
  }
  if (!shape_is_evident) text += ", shape=" + to_string(tensor.shape());
  text += ", dtype=" + to_string(tensor.dtype());
  if (tensor.device() != Device::cpu) text += ", device=" + to_string(tensor.device());
  return text + (tensor.requires_grad() ? ", requires_grad)" : ")");
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }
std::ostream& operator<<(std::ostream& stream, const IntList& list) { return stream << to_string(list); }
std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }
std::ostream& operator<<(std::ostream& stream, Device device) { return stream << to_string(device); }

}  // namespace ebb
