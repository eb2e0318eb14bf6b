#pragma once

#include <deque>
#include <ebb/tensor/io/safetensors_header.hpp>
#include <ebb/tensor/load_options.hpp>
#include <ebb/tensor/state_dict.hpp>

namespace ebb::detail {

/// One safetensors file, or the shards of an index, with their headers read.
class SafetensorsReader {
 public:
  SafetensorsReader(std::string_view op, const std::filesystem::path& path, const LoadOptions& options = {});

  const std::string& context() const { return context_; }
  std::map<std::string, std::string>& metadata() { return metadata_; }
  std::map<std::string, TensorInfo> list() const;
  StateDict read();

 private:
  struct Shard {
    InputFile file;
    int64_t data_start;
  };
  struct Place {
    Shard* shard;
    SafetensorsHeader::Entry entry;
  };

  Shard& open(const std::string& context, const std::filesystem::path& path);
  void open_index(std::string_view op, const std::filesystem::path& path);

  std::string context_;
  LoadOptions options_;
  std::deque<Shard> shards_;
  std::map<std::string, Place> places_;
  std::map<std::string, std::string> metadata_;
};

}  // namespace ebb::detail
