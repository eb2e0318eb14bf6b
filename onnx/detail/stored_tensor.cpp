#include <algorithm>
#include <charconv>
#include <cstring>
#include <ebb/common/errors.hpp>
#include <ebb/onnx/detail/stored_tensor.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>

namespace ebb::detail::onnx {
namespace {

namespace fs = std::filesystem;

Tensor view_of(const void* data, int64_t count, DType dtype) {
  const auto as = [&]<class T>(T) { return from_blob(static_cast<const T*>(data), {count}); };
  switch (dtype) {
    case DType::i8: return as(int8_t{});
    case DType::i32: return as(int32_t{});
    case DType::i64: return as(int64_t{});
    case DType::f16: return as(Half{});
    case DType::bf16: return as(BFloat16{});
    case DType::f32: return as(float{});
    case DType::f64: return as(double{});
    default: return as(uint8_t{});
  }
}

bool lies_within(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

std::optional<int64_t> number_in(const StoredTensor& stored, std::string_view key) {
  if (!stored.external.contains(key)) return {};
  const std::string_view text = stored.external.at(key);
  int64_t number = -1;
  const char* end = std::from_chars(text.begin(), text.end(), number).ptr;
  expect(end == text.end() && number >= 0, "its external data has the ", key, " \"", text, "\"");
  return number;
}

}  // namespace

const MappedFile& TensorReader::external_file(std::string_view location) {
  const fs::path folder = fs::absolute(path_).parent_path();
  const fs::path name = fs::path(location).lexically_normal();
  const bool is_plain = !name.empty() && name.is_relative() && *name.begin() != "..";
  expect(is_plain, "its external file \"", location, "\" does not lie within the model's folder");
  std::error_code error;
  const fs::path real = fs::canonical(folder / name, error);
  expect(!error, "cannot read its external file ", (folder / name).string(), ": ", error.message());
  // In a Hugging Face cache, the model and its weights are links into one other folder.
  expect(lies_within(real, fs::canonical(folder, error)) ||
             real.parent_path() == fs::canonical(path_, error).parent_path(),
         "its external file \"", location, "\" is a link that leads out of the model's folder");
  const auto [entry, is_new] = within([&] { return real.string(); }, [&] { return external_.try_emplace(real, real); });
  if (is_new) file_bytes_ += std::ssize(entry->second.bytes());
  return entry->second;
}

TensorReader::Source TensorReader::source_of(const StoredTensor& stored, int64_t size) {
  if (!stored.external.contains("location"))
    return stored.raw.empty() ? Source{stored.reals, nullptr} : Source{stored.raw, &file_};
  const MappedFile& file = external_file(stored.external.at("location"));
  const int64_t offset = number_in(stored, "offset").value_or(0);
  const int64_t length = number_in(stored, "length").value_or(size);
  expect(length <= std::ssize(file.bytes()) - offset, "its external file \"", stored.external.at("location"),
         "\" is cut short");
  return {file.bytes().substr(offset, length), &file};
}

/// The result never gives out its address, since Ebb could then keep no prepared form of it.
Tensor TensorReader::read_elements(const StoredTensor& stored, DType dtype, int64_t count) {
  const int64_t size = element_size(dtype);
  auto [bytes, file] = source_of(stored, count * size);
  std::string narrowed;
  if (bytes.empty()) {  // halves are listed by their bits
    for (const int64_t integer : stored.integers) narrowed.append(reinterpret_cast<const char*>(&integer), size);
    bytes = narrowed;
    file = nullptr;
  }
  expect(std::ssize(bytes) == count * size, "it needs ", count * size, " bytes, but has ", bytes.size());
  const int64_t limit = max_bytes_.value_or((int64_t{4} << 30) + 8 * file_bytes_);
  expect((bytes_ += count * size) <= limit, "the model's tensors take more than max_bytes, which is ", limit);

  constexpr int64_t kPartBytes = int64_t{1} << 20;
  Tensor values = empty({count}, {dtype});
  std::vector<double> aligned;
  for (int64_t done = 0; done < count * size; done += kPartBytes) {
    const std::string_view part = bytes.substr(done, kPartBytes);
    const void* data = part.data();
    if (reinterpret_cast<uintptr_t>(data) % size != 0) {
      aligned.resize(part.size() / sizeof(double) + 1);
      data = std::memcpy(aligned.data(), data, part.size());
    }
    values.slice(0, done / size, (done + kPartBytes) / size) = view_of(data, std::ssize(part) / size, dtype);
    if (file != nullptr && part.size() >= 4096) file->release(part);
  }
  return values;
}

Tensor TensorReader::read(const StoredTensor& stored) {
  return within([&] { return text_of("the tensor \"", stored.name, "\""); },
                [&] {
                  constexpr int64_t kMostElements = int64_t{1} << 48;
                  const Shape shape(stored.dims);
                  int64_t count = 1;
                  for (const int64_t size : shape)
                    expect(size >= 0 && !__builtin_mul_overflow(count, size, &count) && count <= kMostElements,
                           "its shape ", shape, " is impossible");
                  if (!has_nibbles(stored)) {
                    const std::optional<DType> dtype = dtype_for(stored.type);
                    if (!dtype) refuse("Ebb lacks its type, ", type_name_for(stored.type));
                    return read_elements(stored, *dtype, count).reshape(shape);
                  }
                  const Tensor pairs =
                      read_elements(stored, stored.type == 21 ? DType::u8 : DType::i8, (count + 1) / 2);
                  const Tensor nibbles = bitwise_right_shift(stack({bitwise_left_shift(pairs, 4), pairs}, 1), 4);
                  return nibbles.flatten().slice(0, 0, count).reshape(shape).clone();
                });
}

}  // namespace ebb::detail::onnx
