// A libFuzzer target for the reader that the variable EBB_FUZZ names. Anything but a result or an ebb::Error is a find.
// With no file in the folder EBB_FUZZ_SEEDS yet, it first writes some valid ones there.

#include <sys/mman.h>
#include <unistd.h>

#include <ebb/datasets/csv.hpp>
#include <ebb/datasets/idx.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/npy.hpp>
#include <ebb/tensor/safetensors.hpp>
#include <fstream>

using namespace ebb;
using Path = std::filesystem::path;

namespace {

constexpr LoadOptions kLimit{1 << 20};

struct Target {
  void (*read)(const Path& file);
  void (*write_seeds)(const Path& folder);
};

void use(const Tensor& tensor) { tensor.to_vector<double>(); }

void use(const std::map<std::string, Tensor>& tensors) {
  for (const auto& [name, tensor] : tensors) use(tensor);
}

void read_table(const Path& file) {
  const datasets::Table table = datasets::load_table(file);
  for (int64_t column = 0; column < std::ssize(table.columns()); ++column) {
    use(table.labels(column).indices);
    if (table.is_numeric(column)) use(table.numbers(column, column % 2 == 0 ? DType::f32 : DType::i32));
  }
}

std::map<std::string, Tensor> samples() { return {{"a", ones({2, 3})}, {"b", tensor({true})}, {"c", tensor(7)}}; }

const std::map<std::string, Target> kTargets{
    {"idx",
     {[](const Path& file) { use(datasets::load_idx(file, kLimit)); },
      [](const Path& folder) { std::ofstream(folder / "a") << std::string("\0\0\x0b\2\0\0\0\1\0\0\0\2abcd", 16); }}},
    {"npy",
     {[](const Path& file) { use(load_npy(file, kLimit)); },
      [](const Path& folder) {
        for (const auto& [name, tensor] : samples()) save_npy(folder / name, tensor);
      }}},
    {"npz",
     {[](const Path& file) { use(load_npz(file, kLimit)); },
      [](const Path& folder) {
        for (const bool compressed : {false, true})
          save_npz(folder / (compressed ? "a" : "b"), samples(), {compressed});
      }}},
    {"safetensors",
     {[](const Path& file) { use(load_safetensors(file, kLimit)); },
      [](const Path& folder) { save_safetensors(folder / "a", samples(), {{{"key", "value"}}}); }}},
    {"csv",
     {read_table,
      [](const Path& folder) {
        std::ofstream(folder / "a") << "Title\n\nw,h,kind\n1.5,2,\"a \"\"b\"\"\"\n-3e2,NA,TRUE\n";
        std::ofstream(folder / "b") << "sep=;\r\nw;h\r\n1.234,5;2\r\n;;\r\n3;4\r\n";
      }}},
};

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread
  return value != nullptr ? value : throw Error(std::string(name) + " is not set; scripts/fuzz runs this program");
}

const Target& prepare() {
  const Target& target = kTargets.at(variable("EBB_FUZZ"));
  if (const Path seeds = variable("EBB_FUZZ_SEEDS"); std::filesystem::is_empty(seeds)) target.write_seeds(seeds);
  return target;
}

const Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  chosen = &prepare();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size)) std::abort();
  try {
    chosen->read("/proc/self/fd/" + std::to_string(file));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is right
  }
  return 0;
}
