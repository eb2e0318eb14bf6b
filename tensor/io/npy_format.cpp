// The format: a signature, a version, a length, that many bytes of a Python dictionary, then the elements.

#include <algorithm>
#include <charconv>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/io/file_kind.hpp>
#include <ebb/tensor/io/npy_format.hpp>

namespace ebb::detail {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
using KindLetter = std::pair<NumberKind, char>;
constexpr std::array<KindLetter, 5> kKindLetters{{{NumberKind::boolean, 'b'},
                                                  {NumberKind::signed_integer, 'i'},
                                                  {NumberKind::unsigned_integer, 'u'},
                                                  {NumberKind::real, 'f'},
                                                  {NumberKind::complex, 'c'}}};
constexpr int64_t kMaxHeaderBytes = 1 << 20;

struct Header {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

/// Reads the little of Python's literals that a header has.
class DictionaryParser {
 public:
  DictionaryParser(const std::string& context, std::string_view text) : context_(context), rest_(text) {}

  Header parse() {
    Header header;
    expect("{");
    until("}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        header.descr = descr();
      } else if (key == "shape") {
        header.shape = shape();
      } else {
        check(key == "fortran_order", context_, "the header has an unknown key");
        header.fortran_order = accept("True");
        if (!*header.fortran_order) expect("False");
      }
    });
    check(header.descr && header.fortran_order && header.shape, context_,
          "the header needs descr, fortran_order and shape");
    return header;
  }

 private:
  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_space();
    const bool is_next = rest_.starts_with(token);
    if (is_next) rest_.remove_prefix(token.size());
    return is_next;
  }

  void expect(std::string_view token) { check(accept(token), context_, "the header is damaged: expected ", token); }

  /// Items between commas, of which the last is optional.
  template <class ReadItem>
  void until(std::string_view closer, const ReadItem& read_item) {
    while (!accept(closer)) {
      read_item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string_view quoted() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  Shape shape() {
    Shape sizes;
    expect("(");
    until(")", [&] {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      check(error == std::errc(), context_, "the header is damaged: expected a size");
      check(sizes.size() < kMaxRank, context_, "the array has more than ", kMaxRank, " dimensions");
      sizes.push_back(size);
      rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
      accept("L");  // from Python 2
    });
    check_shape(context_, sizes);
    return sizes;
  }

  /// A structured array has a list of fields here, for which "[" stands.
  std::string_view descr() {
    if (!accept("[")) return quoted().substr(0, 16);
    for (int depth = 1; depth > 0;) {
      rest_.remove_prefix(std::min(rest_.find_first_of("[]'\""), rest_.size()));
      if (accept("[")) {
        ++depth;
      } else if (accept("]")) {
        --depth;
      } else {
        quoted();
      }
    }
    return "[";
  }

  const std::string& context_;
  std::string_view rest_;
};

std::string_view code_in(std::string_view descr) { return descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0); }

std::optional<StoredType> type_of(std::string_view descr) {
  const std::string_view code = code_in(descr);
  if (code.size() != 2 && code != "c16") return {};
  const auto* kind = std::ranges::find(kKindLetters, code[0], &KindLetter::second);
  if (kind == kKindLetters.end()) return {};
  const StoredType stored{kind->first, code == "c16" ? 16 : code[1] - '0', descr[0] == '>'};
  return stored.dtype() ? std::optional(stored) : std::nullopt;
}

}  // namespace

std::string NpyArray::obstacle() const {
  if (descr == "[") return "this is a structured array; save each field as an array of its own";
  if (code_in(descr).starts_with('O'))
    return "this is an object array, which holds pickled Python objects; save an array of numbers";
  return join({"Ebb has no dtype for NumPy's '", descr,
               "'; it reads booleans, integers, floats and complex numbers, of up to 64 bits to a part"});
}

NpyArray NpyArray::read_header(const std::string& context, int64_t size, const ReadBytes& read) {
  std::array<char, 8> start{};
  read(start.data(), start.size());
  const std::string_view signature(start.data(), kMagic.size());
  check(!signature.starts_with("PK"), context, "this is a zip archive; read it with load_npz");
  if (signature != kMagic) {
    std::string first(start.data(), start.size());
    first.resize(static_cast<size_t>(std::clamp<int64_t>(size, std::ssize(start), 64)));
    read(first.data() + start.size(), std::ssize(first) - std::ssize(start));
    refuse_file(context, first, "a .npy file");
  }
  const auto version = static_cast<uint8_t>(start[6]);
  check(version >= 1 && version <= 3, context, "the format's version is ", version, ", and Ebb reads 1 to 3");
  uint32_t length = 0;
  const int64_t length_bytes = version == 1 ? 2 : 4;
  read(&length, length_bytes);
  const int64_t data_bytes = size - std::ssize(start) - length_bytes - length;
  check(data_bytes >= 0, context, "the file is truncated within its header of ", length, " bytes");
  check(length <= kMaxHeaderBytes, context, "the header takes ", length, " bytes, and the limit is ", kMaxHeaderBytes);
  std::string text(length, '\0');
  read(text.data(), length);

  const Header header = DictionaryParser(context, text).parse();
  return {std::string(header.descr.value()), type_of(header.descr.value()), header.fortran_order.value(),
          header.shape.value(), data_bytes};
}

Tensor NpyArray::read_data(const std::string& context, const ReadBytes& read, ByteBudget& budget) const {
  if (!type) fail(context, obstacle());
  const int64_t bytes = product(shape) * type->size;
  check(bytes == data_bytes, context, bytes > data_bytes ? "the file is truncated" : "the file goes on past its array",
        ": shape ", shape, " takes ", bytes, " bytes, and there are ", data_bytes);
  budget.spend(context, type->dtype().value(), shape);
  Shape stored = shape;
  Dims order = row_major_order(shape.size());
  if (fortran_order) {
    std::ranges::reverse(stored);
    std::ranges::reverse(order);
  }
  return read_elements(context, *type, stored, read).permute(order);
}

std::string npy_header(const std::string& context, const Tensor& tensor) {
  constexpr int64_t kPrefixBytes = 10;
  constexpr int64_t kAlignment = 64;
  check(tensor.defined(), context, "the tensor is undefined");
  check(tensor.dtype() != DType::bf16, context,
        "NumPy has no bf16; convert it with to(DType::f32), or use safetensors");
  const StoredType type = StoredType::of(tensor.dtype());
  std::string sizes;
  for (const int64_t size : tensor.shape()) append_item(sizes, {size});
  std::string text =
      join({"{'descr': '", type.size == 1 ? "|" : "<",
            std::string(1, std::ranges::find(kKindLetters, type.kind, &KindLetter::first)->second), type.size,
            "', 'fortran_order': False, 'shape': (", sizes, tensor.dim() == 1 ? ",), }" : "), }"});
  text.resize(static_cast<size_t>(round_up(kPrefixBytes + std::ssize(text) + 1, kAlignment) - kPrefixBytes), ' ');
  text.back() = '\n';
  return std::string(kMagic) + std::string{1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)} +
         text;
}

}  // namespace ebb::detail
