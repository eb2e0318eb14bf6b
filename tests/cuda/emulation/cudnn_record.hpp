#pragma once

#include <cudnn_graph.h>

#include <cstring>
#include <ebb/tensor/dtype.hpp>
#include <memory>
#include <vector>

#include "cuda/emulation/machine.hpp"

namespace ebb::emulation {

/// A descriptor of cuDNN's graph API, of any type.
struct Record {
  using Name = cudnnBackendAttributeName_t;

  bool has(Name name) const { return values.contains(name) || parts.contains(name); }

  template <class T>
  std::vector<T> list(Name name) const {
    const auto found = values.find(name);
    require(found != values.end() && found->second.size() % sizeof(T) == 0, "an attribute is set, and has its type");
    std::vector<T> all(found->second.size() / sizeof(T));
    std::memcpy(static_cast<void*>(all.data()), found->second.data(), found->second.size());
    return all;
  }
  template <class T>
  T get(Name name) const {
    return list<T>(name).at(0);
  }
  bool is(Name name) const { return has(name) && get<char>(name) != 0; }
  const Record& part(Name name) const { return *parts.at(name).at(0); }

  template <class T>
  void put(Name name, const std::vector<T>& all) {
    const auto* first = reinterpret_cast<const std::byte*>(all.data());
    values[name].assign(first, first + all.size() * sizeof(T));
  }

  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  std::map<Name, std::vector<std::byte>> values{};
  std::map<Name, std::vector<std::shared_ptr<const Record>>> parts{};
};

/// A tensor's record, read out. Every tensor has four dimensions here.
struct DnnTensor {
  explicit DnnTensor(const Record& record)
      : id(record.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        type(record.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
        shape(record.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(record.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)),
        is_virtual(record.is(CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
        is_by_value(record.is(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {}

  DType dtype() const;
  int64_t count() const { return shape[0] * shape[1] * shape[2] * shape[3]; }
  /// Of the element at a position in row-major order.
  int64_t offset(int64_t position) const;

  int64_t id;
  cudnnDataType_t type;
  std::vector<int64_t> shape, strides;
  bool is_virtual, is_by_value;
};

/// What an engine does to the numbers.
struct Habits {
  bool rounds_to_tf32 = false;
  bool shuffles_sums = false;
  bool drops_nan_in_relu = false;
};

/// The input, the weight and the output of a convolution of any pass, its settings, and which of the three it writes.
/// Null settings for another operation.
struct ConvolutionParts {
  static ConvolutionParts of(const Record& operation);
  /// Whether the shapes agree.
  bool is_valid() const;

  std::vector<DnnTensor> tensors{};
  const Record* settings = nullptr;
  size_t written = 0;
};

/// Computes a graph by the definitions of its operations. `addresses` are by the tensors' ids.
void evaluate(const Record& graph, const std::map<int64_t, void*>& addresses, const Habits& habits);

}  // namespace ebb::emulation
