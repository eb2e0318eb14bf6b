// Ebb's matmul beside OpenBLAS's gemm or gemv, and beside the machine's FMA peak. The three take turns within each
// benchmark, so that a busy machine slows them alike. Ebb's time includes its checks and allocating the result.

#include <benchmark/benchmark.h>
#include <cblas.h>
#include <ebb/tensor/logic.hpp>

#include <algorithm>
#include <chrono>
#include <ebb/tensor/cpu_settings.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/reduction.hpp>
#include <iostream>
#include <map>
#include <thread>

#include "fma_peak.hpp"
#include "measure.hpp"

using namespace ebb;
using namespace std::chrono_literals;

namespace {

struct Size {
  int m, n, k;
};

constexpr auto kSmall = std::to_array<Size>({{32, 32, 32}, {64, 64, 64}, {100, 100, 100}, {128, 128, 128}});
constexpr auto kSkinny = std::to_array<Size>({{32, 384, 128},
                                              {32, 512, 800},
                                              {500, 800, 32},
                                              {4096, 24, 256},
                                              {8, 1024, 1024},
                                              {64, 64, 8192},
                                              {1, 1024, 1024},
                                              {2048, 1, 512}});
constexpr auto kLarge = std::to_array<Size>({{511, 513, 515}, {1024, 1024, 1024}, {2048, 2048, 2048}});
constexpr int kRounds = 9;

struct Case {
  DType dtype;
  Size size;
  bool a_transposed;
  bool b_transposed;

  std::string name() const {
    return to_string(dtype) + "/" + std::to_string(size.m) + "x" + std::to_string(size.n) + "x" +
           std::to_string(size.k) + "/" + (a_transposed ? "T" : "N") + (b_transposed ? "T" : "N");
  }

  Tensor matrix(int rows, int columns, bool transposed) const {
    return transposed ? rand({columns, rows}, {dtype}).transpose(0, 1) : rand({rows, columns}, {dtype});
  }
};

template <class T, class Gemm, class Gemv>
void call_openblas(const Case& test, Gemm gemm, Gemv gemv, const T* a, const T* b, T* c) {
  const auto [m, n, k] = test.size;
  const auto flag = [](bool transposed) { return transposed ? CblasTrans : CblasNoTrans; };
  const int lda = test.a_transposed ? m : k;
  const int ldb = test.b_transposed ? k : n;
  if (n == 1) {
    gemv(CblasRowMajor, flag(test.a_transposed), m * k / lda, lda, 1, a, lda, b, 1, 0, c, 1);
  } else if (m == 1) {
    gemv(CblasRowMajor, flag(!test.b_transposed), n * k / ldb, ldb, 1, b, ldb, a, 1, 0, c, 1);
  } else {
    gemm(CblasRowMajor, flag(test.a_transposed), flag(test.b_transposed), m, n, k, 1, a, lda, b, ldb, 0, c, n);
  }
}

using benchmarks::median;

/// The median over ten milliseconds of calls.
template <class Call>
double seconds_of(const Call& call) {
  return 1e-6 * median(benchmarks::time_calls(0.01, call));
}

/// The better of two, since a core that has just woken is slow.
double peak_of_two() { return std::max(measure_fma_peak(get_num_threads()), measure_fma_peak(get_num_threads())); }

void compare(benchmark::State& state, const Case& test) {
  const auto [m, n, k] = test.size;
  const double gflop = 2e-9 * m * n * k;
  const Tensor a = test.matrix(m, k, test.a_transposed);
  const Tensor b = test.matrix(k, n, test.b_transposed);
  const Tensor c = zeros({m, n}, {test.dtype});
  const auto time_openblas = [&]<class T>(T, auto gemm, auto gemv) {
    const std::array data{static_cast<T*>(a.data_ptr()), static_cast<T*>(b.data_ptr()), static_cast<T*>(c.data_ptr())};
    return seconds_of([&] { call_openblas(test, gemm, gemv, data[0], data[1], data[2]); });
  };

  std::map<std::string, std::vector<double>> rounds;
  for ([[maybe_unused]] auto round : state) {
    // Each library's idle threads spin for a while after its last call, and would slow the other down.
    std::this_thread::sleep_for(20ms);
    const bool is_f32 = test.dtype == DType::f32;
    const double openblas =
        is_f32 ? time_openblas(0.F, cblas_sgemm, cblas_sgemv) : time_openblas(0.0, cblas_dgemm, cblas_dgemv);
    std::this_thread::sleep_for(120ms);
    const double peak_before = peak_of_two();
    std::this_thread::sleep_for(30ms);  // for OpenMP's thread, which has measured that
    const double ebb = seconds_of([&] { benchmark::DoNotOptimize(matmul(a, b)); });
    const double peak = std::max(peak_before, peak_of_two()) / (is_f32 ? 1 : 2);
    state.SetIterationTime(ebb);
    rounds["ebb"].push_back(gflop / ebb);
    rounds["openblas"].push_back(gflop / openblas);
    rounds["peak"].push_back(peak);
    rounds["ratio"].push_back(openblas / ebb);
    rounds["share_of_peak"].push_back(gflop / ebb / peak);
  }
  for (const auto& [name, values] : rounds) state.counters[name] = median(values);
  // Other work on a core's second hardware thread slows a product more than a loop of bare FMAs.
  state.counters["best_over_best_peak"] = std::ranges::max(rounds["ebb"]) / std::ranges::max(rounds["peak"]);
  if (!allclose(matmul(a, b), c, {.rtol = 1e-4})) state.SkipWithError("the two results differ");
}

void register_cases(DType dtype, std::span<const Size> sizes) {
  for (const Size size : sizes) {
    for (int transposes = 0; transposes < 4; ++transposes) {
      const Case test{dtype, size, transposes >= 2, transposes % 2 == 1};
      benchmark::RegisterBenchmark(test.name().c_str(), compare, test)->UseManualTime()->Iterations(kRounds);
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  openblas_set_num_threads(get_num_threads());
  benchmark::AddCustomContext("Threads", std::to_string(get_num_threads()));
  benchmark::AddCustomContext("Ebb's kernels", get_instruction_set());
  benchmark::AddCustomContext("OpenBLAS's kernels", openblas_get_corename());
  benchmark::AddCustomContext("Counters", "medians over the rounds; ebb, openblas and peak are GFLOP/s");
  for (const DType dtype : {DType::f32, DType::f64}) {
    register_cases(dtype, kSmall);
    register_cases(dtype, kSkinny);
    register_cases(dtype, kLarge);
  }
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
