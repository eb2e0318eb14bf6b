// Products of halves and of quantized weights, beside f32 and beside what the machine can do. Each pair takes turns.

#include <CLI/CLI.hpp>
#include <ebb/ebb.hpp>
#include <iomanip>
#include <iostream>
#include <thread>

#include "benchmarks/measure.hpp"

using namespace ebb;

namespace {

/// Something to time, and the work that it does in one call.
struct Contender {
  std::string name;
  double work;
  std::function<void()> run;
};

void on_each_thread(const std::function<void(int)>& run) {
  std::vector<std::jthread> others;
  for (int thread = 1; thread < get_num_threads(); ++thread) others.emplace_back(run, thread);
  run(0);
}

/// A loop of nothing but vdpbf16ps.
std::optional<Contender> bf16_peak() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx512bf16") || get_instruction_set() != "avx512") return {};
  constexpr int64_t kRounds = 8'000'000;
  const auto loop = [](int /*thread*/) {
    for (int64_t round = 0; round < kRounds; ++round)
      asm volatile(".irp i,16,17,18,19,20,21,22,23,24,25,26,27,28,29\nvdpbf16ps %zmm30, %zmm31, %zmm\\i\n.endr");
  };
  return Contender{"the peak of vdpbf16ps", 64.0 * 14 * kRounds * get_num_threads(), [=] { on_each_thread(loop); }};
#else
  return {};
#endif
}

/// Each thread reads one word of every cache line, in several streams.
Contender reading(int64_t bytes) {
  const Tensor memory = ones({bytes / 8}, {DType::i64});
  const auto read = [words = memory.data<int64_t>(), memory](int thread) {
    constexpr size_t kStreams = 4;
    const size_t length = words.size() / kStreams / static_cast<size_t>(get_num_threads());
    const volatile int64_t* first = words.data() + static_cast<size_t>(thread) * kStreams * length;
    for (size_t i = 0; i < length; i += 8) {
      for (size_t stream = 0; stream < kStreams; ++stream) {
        __builtin_prefetch(const_cast<const int64_t*>(first) + stream * length + std::min(i + 256, length - 1));
        static_cast<void>(first[stream * length + i]);
      }
    }
  };
  return {"reading memory", static_cast<double>(bytes), [=] { on_each_thread(read); }};
}

/// With `bits` of 0, the weight stays in `dtype`.
Contender linear(int64_t rows, int64_t in, int64_t out, DType dtype, int bits, bool counts_bytes) {
  const auto layer = std::make_shared<nn::Linear>(in, out, nn::LinearOptions{.bias = false});
  if (bits > 0) nn::quantize(*layer, {.bits = bits});
  layer->to(dtype);
  const int64_t work = counts_bytes ? layer->weight.numel() * element_size(layer->weight.dtype()) : 2 * rows * in * out;
  return {bits > 0 ? std::to_string(bits) + " bits" : to_string(dtype), static_cast<double>(work),
          [layer, x = randn({rows, in}, {dtype})] { static_cast<void>((*layer)(x)); }};
}

/// Prints the median rate of each, and the median of its ratios to the first.
void compare(const std::string& title, const std::string& unit, const std::vector<Contender>& contenders, int rounds) {
  std::vector<std::vector<double>> rates(contenders.size());
  std::vector<std::vector<double>> ratios(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      rates[i].push_back(contenders[i].work / benchmarks::median(benchmarks::time_calls(0.02, contenders[i].run)) /
                         1e3);
      ratios[i].push_back(rates[i].back() / rates[0].back());
    }
  }
  std::cout << title << '\n' << std::fixed;
  for (size_t i = 0; i < contenders.size(); ++i) {
    std::cout << "  " << contenders[i].name << ": " << std::setprecision(1) << benchmarks::median(rates[i]) << ' '
              << unit << ", " << std::setprecision(2) << benchmarks::median(ratios[i]) << '\n';
  }
}

void compare_squares(int64_t side, int rounds) {
  std::vector<Contender> contenders;
  if (const std::optional<Contender> peak = bf16_peak()) contenders.push_back(*peak);
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    const Tensor a = randn({side, side}, {dtype});
    contenders.push_back({to_string(dtype), 2.0 * static_cast<double>(side * side * side),
                          [a, b = randn_like(a)] { static_cast<void>(matmul(a, b)); }});
  }
  compare("matmul of " + std::to_string(side) + " cubed", "GFLOP/s", contenders, rounds);
}

void compare_one_row(int rounds) {
  constexpr int64_t kBytes = 250'000'000;
  constexpr int64_t kIn = 4096;
  compare("one row times 250 MB", "GB/s",
          {reading(kBytes), linear(1, kIn, kBytes / kIn / 2, DType::bf16, 0, true),
           linear(1, kIn, kBytes / kIn / 2, DType::f16, 0, true),
           linear(1, kIn, kBytes / kIn * 32 / 34, DType::f32, 8, true),
           linear(1, kIn, kBytes / kIn * 32 / 18, DType::f32, 4, true)},
          rounds);
}

void compare_rows(int64_t rows, int64_t in, int64_t out, int rounds) {
  std::vector<Contender> contenders;
  for (const auto& [dtype, bits] :
       {std::pair(DType::f32, 0), {DType::bf16, 0}, {DType::f16, 0}, {DType::f32, 8}, {DType::f32, 4}})
    contenders.push_back(linear(rows, in, out, dtype, bits, false));
  compare(std::to_string(rows) + " rows through a Linear from " + std::to_string(in) + " to " + std::to_string(out),
          "GFLOP/s", contenders, rounds);
}

}  // namespace

int main(int argc, char** argv) try {
  int rounds = 9;
  std::string instruction_set = get_instruction_set();
  std::string only;
  CLI::App app("Times products in bf16, f16, 8 and 4 bits.");
  app.add_option("--rounds", rounds);
  app.add_option("--instruction-set", instruction_set);
  app.add_option("--only", only)->check(CLI::IsMember({"square", "row", "rows"}));
  CLI11_PARSE(app, argc, argv);

  set_instruction_set(instruction_set);
  const NoGrad no_grad;
  if (only.empty() || only == "square") compare_squares(2048, rounds);
  if (only.empty() || only == "row") compare_one_row(rounds);
  if (only.empty() || only == "rows") {
    for (const int64_t rows : {256, 16, 4}) compare_rows(rows, 4096, 4096, rounds);
    compare_rows(256, 576, 1536, rounds);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
