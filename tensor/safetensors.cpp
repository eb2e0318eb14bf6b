// The format: a little-endian u64 length, that many bytes of JSON, then every tensor's bytes without gaps.

#include <algorithm>
#include <ebb/tensor/detail/files.hpp>
#include <ebb/tensor/detail/observer.hpp>
#include <ebb/tensor/detail/stored.hpp>
#include <ebb/tensor/detail/tensor_impl.hpp>
#include <ebb/tensor/safetensors.hpp>
#include <nlohmann/json.hpp>

namespace ebb {

using namespace detail;
using Json = nlohmann::json;

namespace {

constexpr int64_t kLengthBytes = 8;
constexpr int64_t kMaxHeaderBytes = 100'000'000;
constexpr uint32_t kZipSignature = 0x04034b50;
constexpr std::string_view kMetadataKey = "__metadata__";

using Kind = StoredType::Kind;
struct NamedType {
  std::string_view name;
  StoredType type;
};
constexpr auto kTypes = std::to_array<NamedType>({
    {"BOOL", {Kind::boolean, 1}},
    {"U8", {Kind::unsigned_integer, 1}},
    {"U16", {Kind::unsigned_integer, 2}},
    {"U32", {Kind::unsigned_integer, 4}},
    {"U64", {Kind::unsigned_integer, 8}},
    {"I8", {Kind::signed_integer, 1}},
    {"I16", {Kind::signed_integer, 2}},
    {"I32", {Kind::signed_integer, 4}},
    {"I64", {Kind::signed_integer, 8}},
    {"F16", {Kind::real, 2}},
    {"BF16", {Kind::bfloat, 2}},
    {"F32", {Kind::real, 4}},
    {"F64", {Kind::real, 8}},
    {"C64", {Kind::complex, 8}},
});

struct Entry {
  std::string name;
  StoredType type;
  Shape shape;
  int64_t begin;

  int64_t end() const { return begin + product(shape) * type.size; }
};

struct Header {
  std::vector<Entry> entries;  // in file order
  std::map<std::string, std::string> metadata;
};

std::string tensor_context(const std::string& context, const std::string& name) {
  return join({context, ": tensor \"", name, "\""});
}

Shape counts_in(const std::string& context, const Json& fields, const char* key) {
  const auto is_count = [](const Json& value) { return value.is_number_unsigned() && value.get<int64_t>() >= 0; };
  const auto list = fields.find(key);
  check(list != fields.end() && list->is_array() && std::all_of(list->begin(), list->end(), is_count), context, "\"",
        key, "\" must be a list of whole numbers of 0 or more");
  check(list->size() <= kMaxRank, context, "\"", key, "\" has more than ", kMaxRank, " entries");
  return list->get<std::vector<int64_t>>();
}

Entry parse_entry(const std::string& file_context, const std::string& name, const Json& fields) {
  const std::string context = tensor_context(file_context, name);
  check(fields.contains("dtype") && fields["dtype"].is_string(), context, "\"dtype\" must be a string");
  const auto& dtype_name = fields["dtype"].get_ref<const std::string&>();
  const auto* known = std::ranges::find(kTypes, dtype_name, &NamedType::name);
  check(known != kTypes.end(), context, "Ebb has no dtype for ", dtype_name);

  const Shape shape = counts_in(context, fields, "shape");
  check_shape(context, shape);
  const IntList offsets = counts_in(context, fields, "data_offsets");
  const int64_t bytes = product(shape) * known->type.size;
  check(offsets.size() == 2 && offsets[1] - offsets[0] == bytes, context, ascii_lower(dtype_name), shape, " takes ",
        bytes, " bytes, but its data_offsets are ", offsets);
  return {name, known->type, shape, offsets[0]};
}

std::map<std::string, std::string> parse_metadata(const std::string& context, const Json& fields) {
  if (fields.is_null()) return {};
  check(fields.is_object() && std::all_of(fields.begin(), fields.end(), std::mem_fn(&Json::is_string)), context,
        kMetadataKey, " must map names to strings");
  return fields;
}

/// torch.save writes a zip archive, and before PyTorch 1.6 wrote a bare pickle.
bool starts_a_pickle(uint64_t first_bytes) {
  const bool is_bare = (first_bytes & 0xf8ff) == 0x0080;  // the opcode PROTO, and a protocol below 8
  return first_bytes > kMaxHeaderBytes && (is_bare || static_cast<uint32_t>(first_bytes) == kZipSignature);
}

/// A pass that keeps nothing: each level of a deep nest would take far more memory than its one byte.
void check_nesting(const std::string& context, const std::string& text) {
  constexpr int kDeepest = 3;  // a size, in a shape, of a tensor
  const auto discard = [&](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    check(depth <= kDeepest, context, "not a safetensors file: its header is nested too deeply");
    return false;
  };
  std::ignore = Json::parse(text, discard, false);
}

/// The entries are known to cover the data exactly.
Header read_header(const std::string& context, InputFile& file) {
  uint64_t length = 0;
  file.read(&length, kLengthBytes);
  check(!starts_a_pickle(length), context,
        "this is a pickle or a zip archive, as torch.save writes; convert it in Python: import torch, "
        "safetensors.torch as st; st.save_file({k: v.contiguous().clone() for k, v in torch.load('model.pt', "
        "'cpu').items()}, 'model.safetensors')");
  check(length <= kMaxHeaderBytes, context, "not a safetensors file: its header would take ", length,
        " bytes, and the limit is ", kMaxHeaderBytes);
  const int64_t data_bytes = file.size() - kLengthBytes - static_cast<int64_t>(length);
  check(data_bytes >= 0, context, "the file is truncated within its header of ", length, " bytes");
  std::string text(length, '\0');
  file.read(text.data(), static_cast<int64_t>(length));
  check_nesting(context, text);
  const Json header = Json::parse(text, nullptr, false);
  check(header.is_object(), context, "not a safetensors file: its header is not a JSON object");

  Header result;
  std::vector<Entry>& entries = result.entries;
  for (const auto& item : header.items()) {
    if (item.key() == kMetadataKey) {
      result.metadata = parse_metadata(context, item.value());
    } else {
      entries.push_back(parse_entry(context, item.key(), item.value()));
    }
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end()); });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    check(entry.begin == covered, context, "tensor \"", entry.name, "\" starts at byte ", entry.begin,
          " of the data, but the one before ends at ", covered);
    covered = entry.end();
    check(covered <= data_bytes, context, "the file is truncated: tensor \"", entry.name, "\" ends at byte ", covered,
          " of the data, which has ", data_bytes);
  }
  check(covered == data_bytes, context, "the last ", data_bytes - covered, " bytes belong to no tensor");
  return result;
}

std::string header_text(const std::string& context, const Header& content) {
  Json header = Json::object();
  if (!content.metadata.empty()) header[std::string(kMetadataKey)] = content.metadata;
  for (const Entry& entry : content.entries) {
    header[entry.name] = {{"dtype", std::ranges::find(kTypes, entry.type, &NamedType::type)->name},
                          {"shape", std::vector(entry.shape.begin(), entry.shape.end())},
                          {"data_offsets", {entry.begin, entry.end()}}};
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    fail(context, "a tensor's name or the metadata is not valid UTF-8");
  }
  const int64_t length = round_up(std::ssize(text), kLengthBytes);
  check(length <= kMaxHeaderBytes, context, "the header would take ", length, " bytes, and the limit is ",
        kMaxHeaderBytes);
  text.resize(static_cast<size_t>(length), ' ');
  return text;
}

}  // namespace

void save_safetensors(const std::filesystem::path& path, const StateDict& tensors, const SafetensorsOptions& options) {
  refuse_while_recording("save_safetensors");
  const std::string context = file_context("save_safetensors", path);
  std::vector<Entry> entries;
  for (const auto& [name, tensor] : tensors) {
    check(name != kMetadataKey, context, "the format reserves the name ", kMetadataKey);
    check(tensor.defined(), context, "tensor \"", name, "\" is undefined");
    check(tensor.dtype() != DType::c128, context, "tensor \"", name,
          "\" is c128, which the format lacks; use save_npz()");
    entries.push_back({name, StoredType::of(tensor.dtype()), tensor.shape(), 0});
  }
  // Wide elements go first, so that all are aligned for readers that map the file.
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(-entry.type.size, std::string_view(entry.name)); });
  for (size_t i = 1; i < entries.size(); ++i) entries[i].begin = entries[i - 1].end();
  const std::string header = header_text(context, {entries, options.metadata});

  AtomicFile file(context, path);
  const uint64_t length = header.size();
  file.write(&length, kLengthBytes);
  file.write(header.data(), std::ssize(header));
  for (const Entry& entry : entries) write_elements(tensors.at(entry.name), std::bind_front(&AtomicFile::write, &file));
  file.commit();
}

StateDict load_safetensors(const std::filesystem::path& path, const LoadOptions& options) {
  refuse_while_recording("load_safetensors");
  const std::string context = file_context("load_safetensors", path);
  InputFile file(context, path);
  const Header header = read_header(context, file);
  ByteBudget budget(options.max_bytes);
  for (const Entry& entry : header.entries)
    budget.spend(tensor_context(context, entry.name), entry.type.dtype().value(), entry.shape);
  StateDict tensors;
  for (const Entry& entry : header.entries) {
    tensors.emplace(entry.name, read_elements(tensor_context(context, entry.name), entry.type, entry.shape,
                                              std::bind_front(&InputFile::read, &file)));
  }
  return tensors;
}

std::map<std::string, std::string> load_safetensors_metadata(const std::filesystem::path& path) {
  const std::string context = file_context("load_safetensors_metadata", path);
  InputFile file(context, path);
  return read_header(context, file).metadata;
}

}  // namespace ebb
