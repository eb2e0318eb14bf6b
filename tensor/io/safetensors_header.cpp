#include <algorithm>
#include <bit>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/io/file_kind.hpp>
#include <ebb/tensor/io/json_stream.hpp>
#include <ebb/tensor/io/safetensors_header.hpp>

namespace ebb::detail {
namespace {

using Entry = SafetensorsHeader::Entry;
using Kind = StoredType::Kind;

constexpr int64_t kLengthBytes = 8;
constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::string_view kFormat = "a safetensors file";

struct NamedType {
  std::string_view name;
  StoredType type;
};
/// The format's types that are none of Ebb's dtypes.
constexpr auto kOtherTypes = std::to_array<NamedType>({
    {"U16", {Kind::unsigned_integer, 2}},
    {"U32", {Kind::unsigned_integer, 4}},
    {"U64", {Kind::unsigned_integer, 8}},
    {"I16", {Kind::signed_integer, 2}},
    {"F8_E4M3", {Kind::e4m3fn, 1}},
    {"F8_E4M3FNUZ", {Kind::e4m3fnuz, 1}},
    {"F8_E5M2", {Kind::e5m2, 1}},
    {"F8_E5M2FNUZ", {Kind::e5m2fnuz, 1}},
    {"F8_E8M0", {Kind::e8m0fnu, 1}},
});

std::optional<StoredType> type_named(std::string_view name) {
  const auto* own = std::ranges::find(kDTypes, name, &DTypeInfo::safetensors_code);
  if (own != kDTypes.end() && !name.empty()) return StoredType::of(own->dtype);
  const auto* other = std::ranges::find(kOtherTypes, name, &NamedType::name);
  return other != kOtherTypes.end() ? std::optional(other->type) : std::nullopt;
}

/// Gathers the fields of one tensor after the other, as the stream gives them.
class HeaderParser {
 public:
  explicit HeaderParser(const std::string& context) : context_(context) {}

  void take(JsonPath path, const Json& value) {
    if (path.size() <= 1) finish_entry();
    if (path.empty()) {
      is_object_ = value.is_object();
    } else if (!is_object_) {
      return;
    } else if (path[0] == kMetadataKey) {
      take_metadata(path, value);
    } else if (path.size() == 1) {
      fields_ = Fields{path[0]};
    } else if (fields_) {
      take_field(*fields_, path, value);
    }
  }

  std::optional<SafetensorsHeader> finish() {
    finish_entry();
    return is_object_ ? std::optional(std::move(header_)) : std::nullopt;
  }

 private:
  struct Fields {
    std::string name;
    std::optional<std::string> dtype{};
    std::optional<IntList> shape{};
    std::optional<IntList> offsets{};
  };

  void take_metadata(JsonPath path, const Json& value) {
    check(path.size() == 1 ? value.is_object() || value.is_null() : value.is_string(), context_, kMetadataKey,
          " must map names to strings");
    if (path.size() == 2) header_.metadata[path[1]] = value;
  }

  /// A list with anything but counts in it is dropped, and so is missed later.
  void take_field(Fields& fields, JsonPath path, const Json& value) const {
    if (path[1] == "dtype" && path.size() == 2 && value.is_string()) fields.dtype = value;
    if (path[1] != "shape" && path[1] != "data_offsets") return;
    std::optional<IntList>& list = path[1] == "shape" ? fields.shape : fields.offsets;
    if (path.size() == 2 && value.is_array()) {
      list.emplace();
    } else if (path.size() == 3 && list && value.is_number_unsigned() && value.get<int64_t>() >= 0) {
      if (list->size() == kMaxRank)
        fail(tensor_context(context_, fields.name), "\"", path[1], "\" has more than ", kMaxRank, " entries");
      list->push_back(value);
    } else {
      list.reset();
    }
  }

  void finish_entry() {
    if (!fields_) return;
    auto [name, dtype, shape, offsets] = std::move(*fields_);
    fields_.reset();
    const std::string context = tensor_context(context_, name);
    if (!dtype) fail(context, "\"dtype\" must be a string");
    if (!shape) fail(context, "\"shape\" must be a list of whole numbers of 0 or more");
    if (!offsets || offsets->size() != 2 || (*offsets)[1] < (*offsets)[0])
      fail(context, "\"data_offsets\" must be a list of a start and an end");
    check_shape(context, *shape);
    Entry entry{{}, *dtype, *shape, (*offsets)[0], (*offsets)[1]};
    if (const std::optional<StoredType> type = type_named(*dtype)) {
      entry.type = type;
      const int64_t bytes = product(*shape) * type->size;
      check(entry.end - entry.begin == bytes, context, ascii_lower(*dtype), *shape, " takes ", bytes,
            " bytes, but its data_offsets are ", *offsets);
    }
    check(header_.entries.emplace(std::move(name), std::move(entry)).second, context, "the file has two of this name");
  }

  const std::string& context_;
  SafetensorsHeader header_;
  bool is_object_ = false;
  std::optional<Fields> fields_;
};

void check_coverage(const std::string& context, const SafetensorsHeader& header) {
  auto entries = chosen_entries(context, header.entries, {});
  std::ranges::sort(entries, {}, [](const auto* named) { return std::pair(named->second.begin, named->second.end); });
  int64_t covered = 0;
  for (const auto* named : entries) {
    const auto& [name, entry] = *named;
    check(entry.begin == covered, context, "tensor \"", name, "\" starts at byte ", entry.begin,
          " of the data, but the one before ends at ", covered);
    covered = entry.end;
    check(covered <= header.data_bytes, context, "the file is truncated: tensor \"", name, "\" ends at byte ", covered,
          " of the data, which has ", header.data_bytes);
  }
  check(covered == header.data_bytes, context, "the last ", header.data_bytes - covered, " bytes belong to no tensor");
}

/// torch.save writes a zip archive, and before PyTorch 1.6 wrote a bare pickle.
[[noreturn]] void refuse_other_kind(const InputFile& file, uint64_t length) {
  const std::string start = file.start();
  check(!start.starts_with("PK\3\4") && (start[0] != '\x80' || start[1] < 2 || start[1] > 5), file.context(),
        "this is a pickle or a zip archive, as torch.save writes; convert it in Python: import torch, "
        "safetensors.torch as st; st.save_file({k: v.contiguous().clone() for k, v in torch.load('model.pt', "
        "'cpu').items()}, 'model.safetensors')");
  refuse_file(file.context(), start, kFormat,
              join({"its header would take ", length, " bytes, and the limit is ", SafetensorsHeader::kMaxBytes}));
}

}  // namespace

std::string tensor_context(const std::string& context, const std::string& name) {
  constexpr size_t kLongestQuote = 200;
  return join({context, ": tensor \"", std::string_view(name).substr(0, kLongestQuote), "\""});
}

SafetensorsHeader SafetensorsHeader::read(InputFile& file) {
  const std::string& context = file.context();
  uint64_t length = 0;
  file.read(&length, kLengthBytes);
  if (length > kMaxBytes) refuse_other_kind(file, length);
  const int64_t data_bytes = file.size() - kLengthBytes - static_cast<int64_t>(length);
  check(data_bytes >= 0, context, "the file is truncated within its header of ", length, " bytes");
  HeaderParser parser(context);
  const bool is_json =
      JsonStream::visit(file, static_cast<int64_t>(length), std::bind_front(&HeaderParser::take, &parser));
  std::optional<SafetensorsHeader> header = is_json ? parser.finish() : std::nullopt;
  if (!header) fail(context, "not ", kFormat, ": its header is not a JSON object");
  header->data_bytes = data_bytes;
  check_coverage(context, *header);
  return std::move(*header);
}

void SafetensorsHeader::add(const std::string& context, const std::string& name, DType dtype, const Shape& shape) {
  check(name != kMetadataKey, context, "the format reserves the name ", kMetadataKey);
  const std::string_view code = info(dtype).safetensors_code;
  check(!code.empty(), context, "tensor \"", name, "\" is ", dtype, ", which the format lacks; use save_npz()");
  const int64_t begin = std::exchange(data_bytes, data_bytes + product(shape) * element_size(dtype));
  entries.emplace(name, Entry{StoredType::of(dtype), std::string(code), shape, begin, data_bytes});
}

std::string SafetensorsHeader::bytes(const std::string& context) const {
  Json header = Json::object();
  if (!metadata.empty()) header[std::string(kMetadataKey)] = metadata;
  for (const auto& [name, entry] : entries) {
    header[name] = {{"dtype", entry.type_name},
                    {"shape", std::vector(entry.shape.begin(), entry.shape.end())},
                    {"data_offsets", {entry.begin, entry.end}}};
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    fail(context, "a tensor's name or the metadata is not valid UTF-8");
  }
  const int64_t length = round_up(std::ssize(text), kLengthBytes);
  check(length <= kMaxBytes, context, "the header would take ", length, " bytes, and the limit is ", kMaxBytes);
  text.resize(static_cast<size_t>(length), ' ');
  return text.insert(0, std::bit_cast<std::array<char, kLengthBytes>>(length).data(), kLengthBytes);
}

}  // namespace ebb::detail
