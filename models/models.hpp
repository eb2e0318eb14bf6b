#pragma once

// All of ebb::models: tokenizers and pretrained transformers, from a Hugging Face model's folder.

#include <ebb/models/adapters.hpp>
#include <ebb/models/causal_lm.hpp>
#include <ebb/models/encoder.hpp>
#include <ebb/models/generate.hpp>
#include <ebb/models/tokenizer.hpp>
