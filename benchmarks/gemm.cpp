// Ebb's matmul beside OpenBLAS's gemm and gemv, and beside the machine's FMA peak. It ends with a table of the best
// repetition of each. Ebb's time includes checking the arguments and allocating the result.

#include <benchmark/benchmark.h>
#include <cblas.h>

#include <chrono>
#include <ebb/tensor/cpu_settings.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/reduction.hpp>
#include <iomanip>
#include <iostream>
#include <map>
#include <thread>

#include "fma_peak.hpp"

using namespace ebb;

namespace {

struct Size {
  int m, n, k;
};

constexpr auto kSizes = std::to_array<Size>({
    // small
    {32, 32, 32},
    {64, 64, 64},
    {100, 100, 100},
    {128, 128, 128},
    // skinny
    {32, 384, 128},
    {32, 512, 800},
    {500, 800, 32},
    {4096, 24, 256},
    {8, 1024, 1024},
    {64, 64, 8192},
    // a vector on one side
    {1, 1024, 1024},
    {2048, 1, 512},
    // large
    {511, 513, 515},
    {1024, 1024, 1024},
    {2048, 2048, 2048},
});

struct Case {
  DType dtype;
  Size size;
  bool a_transposed;
  bool b_transposed;

  std::string shape_name() const {
    return to_string(dtype) + "/" + std::to_string(size.m) + "x" + std::to_string(size.n) + "x" +
           std::to_string(size.k);
  }
  std::string name() const { return shape_name() + "/" + (a_transposed ? "T" : "N") + (b_transposed ? "T" : "N"); }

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

/// Each library's idle threads spin for a while after its last call, and would slow the other down.
void let_threads_settle(bool next_is_ebb) {
  static bool last_was_ebb = true;
  if (std::exchange(last_was_ebb, next_is_ebb) != next_is_ebb)
    std::this_thread::sleep_for(std::chrono::milliseconds(next_is_ebb ? 150 : 20));
}

void count(benchmark::State& state, double operations) {
  state.counters["GFLOP"] = benchmark::Counter(operations / 1e9, benchmark::Counter::kIsIterationInvariantRate);
}

void time_case(benchmark::State& state, const Case& test, bool with_ebb) {
  const auto [m, n, k] = test.size;
  const Tensor a = test.matrix(m, k, test.a_transposed);
  const Tensor b = test.matrix(k, n, test.b_transposed);
  const Tensor c = empty({m, n}, {test.dtype});
  const std::array<void*, 3> data{a.data_ptr(), b.data_ptr(), c.data_ptr()};
  const auto openblas = [&]<class T>(T, auto gemm, auto gemv) {
    call_openblas(test, gemm, gemv, static_cast<T*>(data[0]), static_cast<T*>(data[1]), static_cast<T*>(data[2]));
  };
  let_threads_settle(with_ebb);
  for ([[maybe_unused]] auto iteration : state) {
    if (with_ebb) {
      matmul(a, b);
    } else if (test.dtype == DType::f32) {
      openblas(0.F, cblas_sgemm, cblas_sgemv);
    } else {
      openblas(0.0, cblas_dgemm, cblas_dgemv);
    }
  }
  if (!with_ebb && !allclose(matmul(a, b), c, {.rtol = 1e-4})) state.SkipWithError("the two results differ");
  count(state, 2.0 * m * n * k);
}

void time_peak(benchmark::State& state) {
  let_threads_settle(true);
  double operations = 0;
  for ([[maybe_unused]] auto iteration : state) operations = run_fmas(get_num_threads());
  count(state, operations);
}

class SummarizingReporter : public benchmark::ConsoleReporter {
 public:
  SummarizingReporter() : ConsoleReporter(OO_Tabular) {}

  void ReportRuns(const std::vector<Run>& runs) override {
    ConsoleReporter::ReportRuns(runs);
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration || !run.counters.contains("GFLOP")) continue;
      double& best = best_[run.run_name.function_name];
      best = std::max(best, run.counters.at("GFLOP").value);
    }
  }

  /// `cases` come in fours, one for each pair of transposes.
  void print_summary(const std::vector<Case>& cases) {
    std::cout << std::fixed << std::setprecision(0) << "\nEbb runs " << get_instruction_set() << " and OpenBLAS "
              << openblas_get_corename() << " kernels, on " << get_num_threads() << " threads. The f32 FMA peak is "
              << best_["peak"]
              << " GFLOP/s.\n\n| GFLOP/s, Ebb / OpenBLAS | NN | NT | TN | TT |\n|---|---|---|---|---|\n";
    for (size_t first = 0; first < cases.size(); first += 4) {
      if (!best_.contains(cases[first].name() + "/ebb")) continue;
      std::cout << "| " << cases[first].shape_name();
      for (const Case& test : std::span(cases).subspan(first, 4)) {
        std::cout << " | " << best_[test.name() + "/ebb"] << " / " << best_[test.name() + "/openblas"];
      }
      std::cout << " |\n";
    }
  }

 private:
  std::map<std::string, double> best_;
};

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  openblas_set_num_threads(get_num_threads());

  std::vector<Case> cases;
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const Size size : kSizes) {
      for (int transposes = 0; transposes < 4; ++transposes)
        cases.push_back({dtype, size, transposes >= 2, transposes % 2 == 1});
    }
  }
  benchmark::RegisterBenchmark("peak", time_peak)->UseRealTime();
  for (const Case& test : cases) {
    benchmark::RegisterBenchmark((test.name() + "/ebb").c_str(), time_case, test, true)->UseRealTime();
    benchmark::RegisterBenchmark((test.name() + "/openblas").c_str(), time_case, test, false)->UseRealTime();
  }
  SummarizingReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
  reporter.print_summary(cases);
}
