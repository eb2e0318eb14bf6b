// The format: a little-endian u64 length, that many bytes of JSON, then every tensor's bytes without gaps.

#include <algorithm>
#include <ebb/tensor/detail/files.hpp>
#include <ebb/tensor/detail/observer.hpp>
#include <ebb/tensor/detail/tensor_impl.hpp>
#include <ebb/tensor/safetensors.hpp>
#include <nlohmann/json.hpp>

namespace ebb {

using namespace detail;
using Json = nlohmann::json;

namespace {

static_assert(std::endian::native == std::endian::little, "the elements are read and written as they lie in memory");

constexpr int64_t kLengthBytes = 8;
constexpr int64_t kMaxHeaderBytes = 100'000'000;
constexpr uint32_t kZipSignature = 0x04034b50;
constexpr std::string_view kMetadataKey = "__metadata__";
/// In the order of DType.
constexpr std::array<std::string_view, 8> kDTypeNames{"BOOL", "U8", "I32", "I64", "F16", "BF16", "F32", "F64"};

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  int64_t begin;

  int64_t end() const { return begin + product(shape) * element_size(dtype); }
};

Shape counts_in(const std::string& context, const Json& fields, const char* key) {
  const auto is_count = [](const Json& value) { return value.is_number_unsigned() && value.get<int64_t>() >= 0; };
  const auto list = fields.find(key);
  check(list != fields.end() && list->is_array() && std::all_of(list->begin(), list->end(), is_count), context, "\"",
        key, "\" must be a list of whole numbers of 0 or more");
  check(list->size() <= kMaxRank, context, "\"", key, "\" has more than ", kMaxRank, " entries");
  return list->get<std::vector<int64_t>>();
}

Entry parse_entry(const std::string& file_context, const std::string& name, const Json& fields) {
  const std::string context = join({file_context, ": tensor \"", name, "\""});
  check(fields.contains("dtype") && fields["dtype"].is_string(), context, "\"dtype\" must be a string");
  const auto& dtype_name = fields["dtype"].get_ref<const std::string&>();
  const auto* known = std::ranges::find(kDTypeNames, dtype_name);
  check(known != kDTypeNames.end(), context, "Ebb has no dtype for ", dtype_name);
  const auto dtype = static_cast<DType>(known - kDTypeNames.begin());

  const Shape shape = counts_in(context, fields, "shape");
  check_shape(context, shape);
  const IntList offsets = counts_in(context, fields, "data_offsets");
  const int64_t bytes = product(shape) * element_size(dtype);
  check(offsets.size() == 2 && offsets[1] - offsets[0] == bytes, context, dtype, shape, " takes ", bytes,
        " bytes, but its data_offsets are ", offsets);
  return {name, dtype, shape, offsets[0]};
}

/// The entries in file order, known to cover the data exactly.
std::vector<Entry> read_header(const std::string& context, InputFile& file) {
  uint64_t length = 0;
  file.read(&length, kLengthBytes);
  check(static_cast<uint32_t>(length) != kZipSignature || length <= kMaxHeaderBytes, context,
        "this is a zip archive, as torch.save writes; in Python, convert it with "
        "safetensors.torch.save_file(torch.load(path), new_path)");
  check(length <= kMaxHeaderBytes, context, "not a safetensors file: its header would take ", length,
        " bytes, and the limit is ", kMaxHeaderBytes);
  const int64_t data_bytes = file.size() - kLengthBytes - static_cast<int64_t>(length);
  check(data_bytes >= 0, context, "the file is truncated within its header of ", length, " bytes");
  std::string text(length, '\0');
  file.read(text.data(), static_cast<int64_t>(length));
  const Json header = Json::parse(text, nullptr, false);
  check(header.is_object(), context, "not a safetensors file: its header is not a JSON object");

  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    if (item.key() != kMetadataKey) entries.push_back(parse_entry(context, item.key(), item.value()));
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
  return entries;
}

std::string header_text(const std::string& context, const std::vector<Entry>& entries) {
  Json header = Json::object();
  for (const Entry& entry : entries) {
    header[entry.name] = {{"dtype", kDTypeNames.at(static_cast<size_t>(entry.dtype))},
                          {"shape", std::vector(entry.shape.begin(), entry.shape.end())},
                          {"data_offsets", {entry.begin, entry.end()}}};
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    fail(context, "a tensor's name is not valid UTF-8");
  }
  const int64_t length = round_up(std::ssize(text), kLengthBytes);
  check(length <= kMaxHeaderBytes, context, "the header would take ", length, " bytes, and the limit is ",
        kMaxHeaderBytes);
  text.resize(static_cast<size_t>(length), ' ');
  return text;
}

}  // namespace

void save_safetensors(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors) {
  refuse_while_recording("save_safetensors", "call it between the steps");
  const std::string context = file_context("save_safetensors", path);
  std::vector<Entry> entries;
  for (const auto& [name, tensor] : tensors) {
    check(name != kMetadataKey, context, "the format reserves the name ", kMetadataKey);
    check(tensor.defined(), context, "tensor \"", name, "\" is undefined");
    entries.push_back({name, tensor.dtype(), tensor.shape(), 0});
  }
  // Wide elements go first, so that all are aligned for readers that map the file.
  std::ranges::sort(entries, {}, [](const Entry& entry) {
    return std::pair(-element_size(entry.dtype), std::string_view(entry.name));
  });
  for (size_t i = 1; i < entries.size(); ++i) entries[i].begin = entries[i - 1].end();
  const std::string header = header_text(context, entries);

  AtomicFile file(context, path);
  const uint64_t length = header.size();
  file.write(&length, kLengthBytes);
  file.write(header.data(), std::ssize(header));
  for (const Entry& entry : entries) {
    const Tensor values = tensors.at(entry.name).detach().contiguous().to(Device::cpu);
    file.write(array(values).data, entry.end() - entry.begin);
  }
  file.commit();
}

std::map<std::string, Tensor> load_safetensors(const std::filesystem::path& path) {
  refuse_while_recording("load_safetensors", "call it between the steps");
  const std::string context = file_context("load_safetensors", path);
  InputFile file(context, path);
  std::map<std::string, Tensor> tensors;
  for (const Entry& entry : read_header(context, file)) {
    // A byte other than 0 or 1 is not a valid C++ bool, so those arrive as u8.
    const Tensor stored = allocate(entry.shape, entry.dtype == DType::boolean ? DType::u8 : entry.dtype, Device::cpu);
    file.read(array(stored).data, entry.end() - entry.begin);
    tensors.emplace(entry.name, stored.to(entry.dtype));
  }
  return tensors;
}

}  // namespace ebb
