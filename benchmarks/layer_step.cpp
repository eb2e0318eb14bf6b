// Ebb's side of peers/sweep.py. For each line of JSON that it reads, it times one small model and prints a line.

#include <ebb/ebb.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "benchmarks/measure.hpp"
#include "examples/resnet.hpp"

using namespace ebb;
using nlohmann::json;

namespace {

struct Model {
  std::shared_ptr<nn::Module> module;
  std::function<Tensor(const Tensor&)> forward;
};

template <class Layer, class Forward>
Model model_of(Layer layer, Forward forward) {
  const auto shared = std::make_shared<Layer>(std::move(layer));
  return {shared, [shared, forward](const Tensor& x) { return forward(*shared, x); }};
}

/// Puts the result of the deeper levels beside its input.
struct Skip : nn::Module {
  explicit Skip(nn::Sequential levels) : deeper(add("deeper", std::move(levels))) {}
  Tensor operator()(const Tensor& x) const { return cat({x, deeper(x)}, 1); }

  nn::Sequential& deeper;
};

/// With batch norm, or with group norm if there are `groups`.
nn::Sequential unet3d(int64_t in, int64_t width, int64_t levels, int64_t groups) {
  const auto unit = [&](int64_t inputs) {
    nn::Conv3d conv(inputs, width, 3, {.padding = 1});
    return groups > 0 ? nn::Sequential(std::move(conv), nn::GroupNorm(groups, width), nn::ReLU())
                      : nn::Sequential(std::move(conv), nn::BatchNorm3d(width), nn::ReLU());
  };
  if (levels == 1) return nn::Sequential(unit(in), unit(width));
  return nn::Sequential(unit(in), unit(width),
                        Skip(nn::Sequential(nn::MaxPool3d(2), unet3d(width, 2 * width, levels - 1, groups),
                                            nn::ConvTranspose3d(2 * width, width, 2, {.stride = 2}))),
                        unit(2 * width), unit(width));
}

/// `n` are the sizes of its namesake in sweep.py.
Model model_for(const std::string& kind, const std::vector<int64_t>& n) {
  const auto call = [](const auto& layer, const Tensor& x) { return layer(x); };
  const auto output = [](const auto& layer, const Tensor& x) { return layer(x).output; };
  if (kind == "mlp") {
    return model_of(nn::Sequential(nn::Linear(n.at(0), n.at(1)), nn::ReLU(), nn::Linear(n.at(1), n.at(2)), nn::ReLU(),
                                   nn::Linear(n.at(2), 10)),
                    call);
  }
  if (kind == "conv")
    return model_of(
        nn::Conv2d(n.at(0), n.at(1), n.at(2), {.stride = n.at(3), .padding = n.at(2) / 2, .groups = n.at(4)}), call);
  if (kind == "batch_norm")
    return model_of(nn::Sequential(nn::BatchNorm2d(n.at(0)), nn::ReLU(), nn::MaxPool2d(2)), call);
  if (kind == "unet3d") return model_of(unet3d(n.at(0), n.at(1), n.at(2), n.at(3)), call);
  if (kind == "resnet18") return model_of(examples::ResNet18(n.at(0)), call);
  if (kind == "gru") return model_of(nn::GRU(n.at(0), n.at(1)), output);
  if (kind == "lstm") return model_of(nn::LSTM(n.at(0), n.at(1)), output);
  if (kind == "gru_cell")
    return model_of(nn::GRUCell(n.at(0), n.at(0)),
                    [](const nn::GRUCell& cell, const Tensor& x) { return cell(x[0], x[1]); });
  if (kind == "transformer") {
    return model_of(nn::TransformerEncoderLayer(n.at(0), n.at(1),
                                                {.dim_feedforward = 4 * n.at(0), .dropout = 0, .batch_first = true}),
                    call);
  }
  throw Error("there is no model " + kind);
}

json measure(const json& request) {
  set_num_threads(request.at("threads"));
  const Model model = model_for(request.at("kind"), request.at("sizes"));
  std::map<std::string, Tensor> tensors = load_safetensors(request.at("file").get<std::string>());
  Tensor x = tensors.extract("x").mapped();
  if (x.dim() == 4) x = x.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2});  // channels-last, as for PyTorch
  model.module->load_state_dict(tensors);

  const bool trains = request.at("trains");
  model.module->train(trains);
  const GradMode mode(trains);
  const Tensors parameters = model.module->parameters();
  // Gives the input's gradient when training, which every part of the backward pass but the weights' leads to.
  const std::function<Tensor(const Tensor&)> eager = [&](const Tensor& input) {
    if (!trains) return model.forward(input);
    for (const Tensor& parameter : parameters) parameter.set_grad({});
    const Tensor leaf = variable(input);
    const Tensor y = model.forward(leaf);
    y.backward(relu(y.detach()));
    return leaf.grad();
  };

  json answer;
  for (const auto& [name, step] : {std::pair("eager", eager), {"captured", capture(eager)}}) {
    for (int warm_up = 0; warm_up < 2; ++warm_up) step(x);
    const std::vector<double> times = benchmarks::time_calls(request.at("seconds"), [&x, &run = step] { run(x); });
    answer[name] = {{"median_us", benchmarks::median(times)},
                    {"p999_us", times[times.size() * 999 / 1000]},
                    {"norm", norm(step(x)).item<double>()}};
  }
  return answer;
}

}  // namespace

int main() try {
  for (std::string line; std::getline(std::cin, line);) std::cout << measure(json::parse(line)) << '\n' << std::flush;
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
