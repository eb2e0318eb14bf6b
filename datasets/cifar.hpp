#pragma once

#include <ebb/datasets/dataset.hpp>
#include <ebb/tensor/load_options.hpp>
#include <filesystem>

namespace ebb::datasets {

/// Reads CIFAR-10's binary version, data_batch_1.bin to data_batch_5.bin and test_batch.bin, from `folder` or up to two
/// levels below it. The inputs are u8 [n, 3, 32, 32], with a transform to f32 in [0, 1]. The targets are i64 [n].
TrainAndTest cifar10(const std::filesystem::path& folder, const LoadOptions& options = {});

}  // namespace ebb::datasets
