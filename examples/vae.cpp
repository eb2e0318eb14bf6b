// A conditional variational autoencoder (Kingma and Welling, 2014) learns Fashion-MNIST, and draws new pictures.

#include <ebb/ebb.hpp>
#include <iostream>

#include "options.hpp"

using namespace ebb;
using namespace examples;
using distributions::Normal;

namespace {

constexpr int64_t kClasses = 10;
constexpr int64_t kCodeSize = 16;
constexpr int64_t kSide = 28;

struct Decoder : nn::Module {
  /// The logits of the pixels.
  Tensor operator()(const Tensor& codes, const Tensor& labels) const { return layers(cat({codes, styles(labels)}, 1)); }

  nn::Embedding& styles = add("styles", nn::Embedding(kClasses, kCodeSize));
  nn::Sequential& layers =
      add("layers", nn::Sequential{nn::Linear(2 * kCodeSize, 256), nn::silu, nn::Linear(256, int64_t{64} * 7 * 7),
                                   nn::silu, [](const Tensor& x) { return x.unflatten(1, {64, 7, 7}); },
                                   nn::ConvTranspose2d(64, 32, 4, {.stride = 2, .padding = 1}), nn::silu,
                                   nn::Conv2d(32, 4, 3, {.padding = "same"}), nn::PixelShuffle(2)});
};

struct Vae : nn::Module {
  /// For each picture, in nats: what it costs to send a code, and then the pixels.
  Tensor loss(const Tensor& pictures, const Tensor& labels) const {
    const Tensors halves = chunk(encoder(pictures), 2, 1);
    const Normal belief(halves[0], nn::softplus(halves[1]) + 1e-4, {.validate_args = false});
    const Tensor logits = decoder(belief.rsample(), labels);
    const Tensor of_pixels = nn::binary_cross_entropy_with_logits(logits, pictures, {.reduction = nn::Reduction::sum});
    return (sum(kl_divergence(belief, Normal(0, 1, {.validate_args = false}))) + of_pixels) / pictures.size(0);
  }

  nn::Sequential& encoder =
      add("encoder", nn::Sequential{nn::Conv2d(1, 32, 4, {.stride = 2, .padding = 1}), nn::silu,
                                    nn::Conv2d(32, 64, 4, {.stride = 2, .padding = 1}), nn::silu, nn::Flatten(),
                                    nn::Linear(int64_t{64} * 7 * 7, 2 * kCodeSize)});
  Decoder& decoder = add("decoder", Decoder());
};

/// One picture with a row for each class. Each column has one code.
Tensor draw_samples(const Decoder& decoder, Device device) {
  constexpr int64_t kColumns = 16;
  const NoGrad no_grad;
  const Tensor codes = repeat(randn({kColumns, kCodeSize}, {.device = device}), {kClasses, 1});
  const Tensor pictures = sigmoid(decoder(codes, repeat_interleave(arange(kClasses, {.device = device}), kColumns)));
  return pictures.reshape({kClasses, kColumns, kSide, kSide}).transpose(1, 2).reshape({kClasses * kSide, -1});
}

}  // namespace

int main(int argc, char** argv) try {
  std::string folder;
  std::string samples = "samples.png";
  int epochs = 3;
  uint64_t seed = 42;
  CLI::App app("Trains a generative model of Fashion-MNIST, and draws new pictures of each class.");
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--data", folder, "Folder with the four IDX files (default: Debian's Fashion-MNIST)")
      ->type_name("DIR");
  app.add_option("--samples", samples, "The picture to write")->type_name("FILE")->check(check_can_be_saved);
  app.add_option("--epochs", epochs)->check(at_least(1));
  app.add_option("--seed", seed);
  add_device_option(app);
  CLI11_PARSE(app, argc, argv);
  const Device device = chosen_device(app);
  manual_seed(seed);

  const datasets::TensorDataset data = (folder.empty() ? datasets::fashion_mnist() : datasets::mnist(folder)).train;
  if (data.size() == 0 || data.inputs.shape() != Shape{data.size(), 1, kSide, kSide})
    throw Error("the model takes 28x28 images, but the data has shape " + to_string(data.inputs.shape()));
  Vae model;
  model.to(device);
  nn::AveragedModel average(nn::deep_copy(model.decoder), {.decay = 0.99});
  average.to(device);
  optim::Adam optimizer(model.parameters(), {.lr = 2e-3});
  const auto step = capture([&](const Tensor& pictures, const Tensor& labels) {
    optimizer.zero_grad();
    const Tensor loss = model.loss(pictures, labels);
    loss.backward();
    optimizer.step();
    average.update_parameters(model.decoder);
    return loss.detach() * pictures.size(0);
  });

  const datasets::Loader loader(data, {.batch_size = 64, .shuffle = true, .device = device});
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    const Tensor total = zeros({}, {.device = device});
    for (const auto& [pictures, labels] : loader) total += step(pictures, labels);
    std::cout << "epoch " << epoch << ": " << (total / data.size()).item<double>() << " nats a picture" << std::endl;
  }
  datasets::save_image(samples, draw_samples(average.module, device).to(Device::cpu));
  std::cout << "saved " << samples << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
