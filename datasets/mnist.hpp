#pragma once

#include <ebb/datasets/dataset.hpp>
#include <filesystem>

namespace ebb::datasets {

/// Reads train-images-idx3-ubyte, train-labels-idx1-ubyte and their two t10k- twins, gzipped or not, from `folder`
/// or from up to two levels below it. The inputs are u8 [n, 1, height, width], with a transform to f32 in [0, 1].
/// The targets are i64 [n].
TrainAndTest mnist(const std::filesystem::path& folder);

/// The same for Kuzushiji-MNIST.
TrainAndTest kmnist(const std::filesystem::path& folder);

/// The same for Fashion-MNIST, by default from Debian's package dataset-fashion-mnist.
TrainAndTest fashion_mnist();
TrainAndTest fashion_mnist(const std::filesystem::path& folder);

}  // namespace ebb::datasets
