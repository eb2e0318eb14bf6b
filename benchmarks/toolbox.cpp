// Times one job of ebb::ml, or a product of integers, for peers/toolbox.py. The inputs are in a safetensors file.

#include <ebb/ml/ml.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/safetensors.hpp>
#include <functional>
#include <iostream>
#include <nlohmann/json.hpp>
#include <thread>

#include "benchmarks/measure.hpp"

using namespace ebb;

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("usage: toolbox JOB INPUTS.safetensors");
  const StateDict inputs = load_safetensors(argv[2]);
  const Tensor& x = inputs.at("x");
  const auto size = [&] { return inputs.at("size").item<int64_t>(); };
  const auto explained = [&](ml::SvdSolver solver) {
    return sum(ml::PCA(size(), {.svd_solver = solver, .random_state = 0}).fit(x).explained_variance_ratio())
        .item<double>();
  };
  // Each gives a figure that the peer must agree with.
  const std::map<std::string, std::function<double()>> jobs{
      {"pca", [&] { return explained(ml::SvdSolver::automatic); }},
      {"pca_randomized", [&] { return explained(ml::SvdSolver::randomized); }},
      {"kmeans", [&] { return ml::KMeans(size(), {.init = x.slice(0, 0, size())}).fit(x).inertia(); }},
      {"kmeans_seeded",
       [&] { return ml::KMeans(size(), {.max_iter = 20, .tol = 0, .random_state = 0}).fit(x).inertia(); }},
      {"dbscan",
       [&] { return sum(ml::DBSCAN({inputs.at("eps").item<double>(), size()}).fit_predict(x)).item<double>(); }},
      {"radius",
       [&] {
         double count = 0;
         for (const ml::Neighbors& found :
              ml::NearestNeighbors().fit(x).radius_neighbors(x, inputs.at("eps").item<double>()))
           count += static_cast<double>(found.indices.numel());
         return count;
       }},
      {"matmul", [&] { return sum(matmul(x, x)).item<double>(); }},
  };
  if (!jobs.contains(argv[1])) throw Error(std::string("there is no job ") + argv[1]);
  double result = 0;
  std::vector<double> times;
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(300));  // for OpenBLAS's threads to stop spinning
    const auto start = std::chrono::steady_clock::now();
    result = jobs.at(argv[1])();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  std::cout << nlohmann::json{{"seconds", benchmarks::median(times)},
                              {"result", result},
                              {"peak_mb", benchmarks::peak_megabytes()}}
            << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
