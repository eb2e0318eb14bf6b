// A libFuzzer target for the reader that the variable EBB_FUZZ names. Anything but a result or an ebb::Error is a find.
// With no file in the folder EBB_FUZZ_SEEDS yet, it first writes some valid ones there.

#include <sys/mman.h>
#include <unistd.h>

#include <ebb/datasets/csv.hpp>
#include <ebb/datasets/idx.hpp>
#include <ebb/datasets/image.hpp>
#include <ebb/datasets/text.hpp>
#include <ebb/onnx/onnx.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/npy.hpp>
#include <ebb/tensor/safetensors.hpp>
#include <fstream>

using namespace ebb;
using Path = std::filesystem::path;

namespace {

const LoadOptions kLimit{1 << 20};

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
    if (table.is_time(column)) use(table.times(column));
    if (table.is_numeric(column)) use(table.numbers(column, column % 2 == 0 ? DType::f32 : DType::i32));
  }
}

/// Any text without spaces at its ends must come back from a file as it was.
void round_trip_text(const Path& file) {
  const std::string text = "<" + datasets::load_text(file);
  const std::vector<std::string> cells{text.substr(1, text.find_last_not_of(" \t\n")) + ">"};
  if (cells[0].find_first_of(" \t\n") == 0) return;
  static const Path copy = std::filesystem::temp_directory_path() / ("ebb-fuzz-" + std::to_string(getpid()));
  datasets::save_table(copy, {{"text", cells}, {"number", ones({1})}});
  if (datasets::load_table(copy, {.separator = ',', .header = true, .skip_lines = 0}).texts(0) != cells) std::abort();
  std::filesystem::remove(copy);
}

/// The formats that Ebb decodes itself.
void read_picture(const Path& file) {
  std::string start(2, ' ');
  std::ifstream(file).read(start.data(), 2);
  if (start[0] == 'P' || start == "BM") use(datasets::load_image(file, {.channels = 2, .max_pixels = 1 << 16}));
}

void read_index(const Path& file) {
  static const Path folder = std::filesystem::temp_directory_path() / "ebb-fuzz-index";
  if (std::filesystem::create_directory(folder)) save_safetensors(folder / "s", {{"a", ones({1})}});
  std::filesystem::copy_file(file, folder / "index.json", std::filesystem::copy_options::overwrite_existing);
  use(load_safetensors(folder / "index.json", kLimit));
}

/// It is not run, since a valid model may take any time and memory.
void read_onnx(const Path& file) {
  static const Path copy = std::filesystem::temp_directory_path() / ("ebb-fuzz-" + std::to_string(getpid()) + ".onnx");
  const OnnxModel model = load_onnx(file, {.max_bytes = kLimit.max_bytes});
  use(model.state_dict());
  save_onnx(copy, model);
  std::filesystem::remove(copy);
}

void copy_onnx_fixtures(const Path& folder) {
  for (const auto& entry : std::filesystem::directory_iterator(Path(__FILE__).parent_path() / "../fixtures")) {
    if (entry.path().extension() == ".onnx") std::filesystem::copy(entry, folder);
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
        std::ofstream(folder / "c") << "# x y z\n12 255 1e-3\n3   4\t5\n# end\n";
        std::ofstream(folder / "d")
            << "day,cost,share\n13/01/2024 1:02:03.5 PM +01:00,\"($1,200.50)\",5 %\n\"Feb 1, 2024\",3 €,'=x\n";
      }}},
    {"onnx", {read_onnx, copy_onnx_fixtures}},
    {"guard", {round_trip_text, [](const Path& folder) { std::ofstream(folder / "a") << "'-a\n =b\n\n@c"; }}},
    {"index", {read_index, [](const Path& folder) { std::ofstream(folder / "a") << R"({"weight_map":{"a":"s"}})"; }}},
    {"pictures",
     {read_picture,
      [](const Path& folder) {
        std::ofstream(folder / "a") << "P2\n# c\n2 1 300\n0 300";
        std::ofstream(folder / "b") << "P4 9 1\nab";
        std::string bmp = datasets::encode_image(ones({3, 4, 4}), "bmp");
        bmp[28] = 8;  // bits
        std::ofstream(folder / "c") << bmp;
        bmp[30] = 1;  // in runs
        std::ofstream(folder / "d") << bmp;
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
