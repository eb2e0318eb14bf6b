#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace ebb::detail::cuda::dnn {

/// Whether cuDNN lacks a way to do what was asked. Any other failure throws.
bool declines(cudnnStatus_t status, std::string_view call);

/// One object of cuDNN's graph API. Copies share it, and it keeps alive those that it refers to.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return state_->handle; }

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value) {
    return set_array(name, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& set(cudnnBackendAttributeName_t name, int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
  Descriptor& set(cudnnBackendAttributeName_t name, std::span<const int64_t> values) {
    return set_array(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part) { return set(name, std::span(&part, 1)); }
  Descriptor& set(cudnnBackendAttributeName_t name, std::span<const Descriptor> parts);
  Descriptor& set_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                        const void* values);

  /// Ends the setting. The second form leaves a failure to the caller.
  Descriptor& finalize();
  cudnnStatus_t try_finalize() const { return cudnnBackendFinalize(get()); }

  /// Up to `most` values of an attribute.
  template <class T>
  std::vector<T> read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most) const {
    std::vector<T> values(static_cast<size_t>(most));
    values.resize(static_cast<size_t>(read_array(name, type, most, values.data())));
    return values;
  }
  /// The same for descriptors of `type`.
  std::vector<Descriptor> read_parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                     int64_t most) const;

 private:
  struct State {
    State() = default;
    ~State();
    State(const State&) = delete;
    State& operator=(const State&) = delete;

    cudnnBackendDescriptor_t handle = nullptr;
    std::vector<std::shared_ptr<State>> parts;
  };

  int64_t read_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
                     void* values) const;

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace ebb::detail::cuda::dnn
