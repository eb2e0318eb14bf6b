#pragma once

// Any ONNX image model as a classifier of batches [n, 3, side, side].

#include <ebb/ebb.hpp>
#include <ebb/onnx/onnx.hpp>
#include <set>

namespace examples {

using namespace ebb;

/// How a file wants its pictures.
struct PictureInput {
  explicit PictureInput(const OnnxModel& model) {
    const OnnxValue input = model.inputs().size() == 1 ? model.inputs()[0] : OnnxValue{};
    if (!input.shape || input.shape->size() != 4 || !is_floating_point(input.dtype.value_or(DType::u8)))
      throw Error("an image model has one input of 4 dimensions, in floating point");
    const auto size = [&](size_t axis) { return input.shape->at(axis).size; };
    has_channels_last = size(3).value_or(4) <= 3 && size(1).value_or(4) > 3;
    is_grey = size(has_channels_last ? 3 : 1) == 1;
    batch = size(0);
    height = size(has_channels_last ? 1 : 2);
    width = size(has_channels_last ? 2 : 3);
  }

  Tensor arranged(Tensor pictures) const {
    const Dims size{height.value_or(pictures.size(2)), width.value_or(pictures.size(3))};
    if (size != Dims{pictures.size(2), pictures.size(3)})
      pictures = nn::interpolate(pictures, {.size = size, .mode = nn::InterpolateMode::bilinear});
    if (is_grey) pictures = mean(pictures, 1, {.keepdim = true});
    return has_channels_last ? pictures.permute({0, 2, 3, 1}) : pictures;
  }

  /// A file with a fixed batch takes that many at a time.
  Tensor run(const OnnxModel& model, const Tensor& pictures) const {
    if (!batch) return model(arranged(pictures));
    Tensors outputs;
    for (const Tensor& part : split(arranged(pictures), *batch))
      outputs.push_back(model(nn::pad(part, {0, 0, 0, 0, 0, 0, 0, *batch - part.size(0)})).slice(0, 0, part.size(0)));
    return cat(outputs);
  }

  bool has_channels_last, is_grey;
  std::optional<int64_t> batch, height, width;
};

/// What the model's last layer reads. A model that ends in no such layer gives features already.
inline std::string features_in(const OnnxModel& model) {
  std::map<std::string, const OnnxNode*> makers;
  for (const OnnxNode& node : model.nodes()) {
    if (node.op_type != "Constant" && !node.outputs.empty()) makers[node.outputs[0]] = &node;
  }
  const std::set<std::string> layers{"Gemm", "MatMul", "Conv"};
  const std::set<std::string> finishes{"Cast",    "Flatten", "GlobalAveragePool", "Identity", "LogSoftmax",
                                       "Reshape", "Sigmoid", "Softmax",           "Squeeze"};
  for (std::string value = model.outputs()[0].name; makers.contains(value);) {
    const auto& [op_type, inputs, outputs] = *makers.at(value);
    if (layers.contains(op_type)) return inputs[0];
    const bool takes_constant = (op_type == "Add" || op_type == "Mul" || op_type == "Div") &&
                                makers.contains(inputs[0]) != makers.contains(inputs[1]);
    if (!takes_constant && !finishes.contains(op_type)) break;
    value = inputs[takes_constant && makers.contains(inputs[1]) ? 1 : 0];
  }
  return model.outputs()[0].name;
}

/// The file's graph up to its features, and a new head.
struct OnnxClassifier : nn::Module {
  OnnxClassifier(const std::string& path, const std::string& features, int64_t classes, int64_t side)
      : body(add("body", load_onnx(path, {.outputs = {features}}))),
        input(body),
        head(add("head", nn::Linear(count_features(side), classes))) {
    const NoGrad no_grad;
    for (const Tensor& parameter : head.parameters()) parameter.fill_(0);
  }

  /// The head starts from nothing, so it needs longer steps than the body can take.
  Tensor operator()(const Tensor& pictures) const { return head(features_of(pictures)) * 10; }

  /// The statistics of a fixed batch, which is mostly one picture, would say little.
  void train(bool mode) override {
    Module::train(mode);
    if (input.batch) body.eval();
  }

  /// The mean over any tokens or pixels.
  Tensor features_of(const Tensor& pictures) const {
    const Tensor x = input.run(body, pictures);
    if (x.dim() == 3) return mean(x, 1);
    if (x.dim() != 4) return x.flatten(1);
    const bool has_channels_last = x.size(1) == x.size(2) && x.size(2) != x.size(3);
    return mean(x, has_channels_last ? Dims{1, 2} : Dims{2, 3});
  }

  int64_t count_features(int64_t side) {
    const NoGrad no_grad;
    body.to(DType::f32);  // halves are too coarse to train
    return features_of(zeros({1, 3, side, side})).size(1);
  }

  OnnxModel& body;
  PictureInput input;
  nn::Linear& head;
};

}  // namespace examples
