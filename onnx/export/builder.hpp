#pragma once

// An ONNX graph under construction, with operators so that formulas read as such.

#include <ebb/onnx/detail/call.hpp>
#include <ebb/onnx/export/writer.hpp>
#include <set>

namespace ebb::detail::onnx {

class Builder;

/// A value of the graph. By default it is one that is left out.
struct Symbol {
  bool exists() const { return builder != nullptr; }

  Builder* builder = nullptr;
  size_t id = 0;
  DType dtype = DType::f32;
};
using Symbols = std::vector<Symbol>;

/// A number becomes a constant with the dtype of the symbol beside it, and Integers a vector of i64.
struct Argument : std::variant<Symbol, Scalar, Integers> {
  Argument(const Symbol& symbol) : variant(symbol) {}
  Argument(Integers list) : variant(std::move(list)) {}
  template <std::convertible_to<Scalar> Number>
  Argument(Number number) : variant(Scalar(number)) {}
};
using Arguments = std::vector<Argument>;

/// Equal nodes and equal small constants are made once, and what no output needs is left out.
class Builder {
 public:
  explicit Builder(int64_t opset) : opset_(opset) {}

  int64_t opset() const { return opset_; }
  /// Keeps a name for an input or an output.
  void reserve(const std::string& name);

  Symbol input(const OnnxValue& value);
  /// Its name gets a number if it is taken.
  Symbol weight(const WrittenTensor& tensor);
  Symbol constant(const Tensor& values);
  Symbol number(Scalar value, DType dtype);
  Symbol integers(const Integers& values);
  Symbols node(std::string_view op_type, const Symbols& inputs, const TracedAttributes& attributes,
               const std::vector<DType>& results);
  void output(const Symbol& symbol, const OnnxValue& value);

  WrittenModel finish();

 private:
  struct Entry {
    std::string op_type;
    std::vector<size_t> inputs, outputs;
    TracedAttributes attributes;
  };

  Symbol add_symbol(DType dtype, std::string name = {});
  std::string free_name(const std::string& wish);

  int64_t opset_;
  Names names_{""};
  std::set<std::string> taken_{""};
  std::vector<Entry> nodes_;
  std::map<size_t, WrittenTensor> initializers_;
  std::map<std::string, Symbols> made_;
  std::vector<size_t> outputs_;
  GraphWriter graph_;
};

/// A node with one output. One argument at least is a symbol.
Symbol emit(std::string_view op_type, const Arguments& arguments, const TracedAttributes& attributes = {});
Symbols emit(std::string_view op_type, const Arguments& arguments, const TracedAttributes& attributes,
             const std::vector<DType>& results);

/// A symbol that is left out stays so.
Symbol cast(const Symbol& x, DType dtype);
Symbol concat(const Symbols& parts, int64_t axis);
Symbol unsqueeze(const Symbol& x, const Integers& axes);
Symbol squeeze(const Symbol& x, const Integers& axes);
/// The size of an axis, as a vector of one.
Symbol size_of(const Symbol& x, int64_t axis);
/// From 0 up to a count that is a vector of one.
Symbol range_to(const Symbol& count);
/// Swaps two axes of a tensor of that rank.
Symbol transpose(const Symbol& x, int64_t rank, int64_t first, int64_t second);
Symbol where(const Symbol& condition, const Argument& a, const Argument& b);

Symbol operator-(const Symbol& x);
Symbol operator!(const Symbol& x);
Symbol operator+(const Argument& a, const Argument& b);
Symbol operator-(const Argument& a, const Argument& b);
Symbol operator*(const Argument& a, const Argument& b);
Symbol operator/(const Argument& a, const Argument& b);
Symbol operator<(const Argument& a, const Argument& b);
Symbol operator<=(const Argument& a, const Argument& b);
Symbol operator&(const Symbol& a, const Symbol& b);
Symbol is_equal(const Argument& a, const Argument& b);

}  // namespace ebb::detail::onnx
