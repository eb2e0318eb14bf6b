#pragma once

// What the manual's fragments take for granted. If a fragment uses a name that it does not declare, declare it here.
// A fragment may declare any of these names again, with another type. Nothing is linked, so nothing needs a definition.

#include <array>
#include <chrono>
#include <complex>
#include <ebb/datasets/download.hpp>
#include <ebb/datasets/hdf5.hpp>
#include <ebb/ebb.hpp>
#include <ebb/ml/ml.hpp>
#include <ebb/models/models.hpp>
#include <ebb/nn/distributed.hpp>
#include <ebb/onnx/onnx.hpp>
#include <ebb/tensor/linalg.hpp>
#include <ebb/train/train.hpp>
#include <filesystem>
#include <functional>
#include <iostream>
#include <span>
#include <string>
#include <vector>

using namespace ebb;

namespace manual {

// Tensors
extern Tensor a, b, w, x, y, q, k, v;
extern Tensor ids, is_padding, labels, lengths, mask, rows;

// Models
struct LeNet : nn::Module {
  Tensor operator()(const Tensor& input) const;
};
struct Model : nn::Module {
  Tensor operator()(const Tensor& input) const;
  Tensor operator()(const Tensor& input, const Tensor& mask) const;

  nn::Sequential& body = add("body", nn::Sequential());
  nn::Linear& head = add("head", nn::Linear(8, 2));
};
extern Model model;
extern nn::Sequential block;
extern nn::Linear layer;
extern models::CausalLM lm;
extern const models::Tokenizer tokenizer;
Tensor loss_of(const Model& model);

// Training
extern optim::Adam optimizer;
extern optim::CosineAnnealingLR schedule;
extern Captured<std::function<Tensor(const Tensor&, const Tensor&)>> step;
extern int64_t epochs, steps;
extern train::History history;
extern distributed::World world;
extern std::chrono::steady_clock::time_point deadline;

// Data
extern datasets::TensorDataset data, held_out;
extern datasets::Loader loader, validation_loader;
extern datasets::ImageFolder folder;
extern datasets::Dataset pictures;
extern datasets::Table table;
extern std::vector<std::filesystem::path> files;
extern std::vector<std::string> texts;
extern std::array<float, 64> samples, results;

}  // namespace manual
