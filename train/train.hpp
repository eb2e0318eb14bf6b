#pragma once

// All of ebb::train: the training loop, and what goes with it.

#include <ebb/train/callbacks.hpp>
#include <ebb/train/evaluate.hpp>
#include <ebb/train/fit.hpp>
#include <ebb/train/model_file.hpp>
#include <ebb/train/report.hpp>
#include <ebb/train/table_encoder.hpp>
