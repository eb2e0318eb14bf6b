// Writes each call of the table, with its arguments, for tests/fixtures/generate.py to put to PyTorch.

#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/safetensors.hpp>
#include <iostream>

#include "operations/table.hpp"

using namespace ebb;

int main(int argc, char** argv) try {
  if (argc != 2) throw Error("usage: export_table OUTPUT.safetensors");
  std::map<std::string, Tensor> calls;
  for (const test::Operation& operation : test::operations()) {
    for (const test::Variant& variant : variants(operation)) {
      const std::string key = variant.key(operation);
      calls[key + "/expression"] = tensor(std::vector<uint8_t>(operation.pytorch.begin(), operation.pytorch.end()));
      char name = 'a';
      for (const Tensor& argument : arguments_for(operation, variant)) calls[key + "/" + name++] = argument;
    }
  }
  save_safetensors(argv[1], calls);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
