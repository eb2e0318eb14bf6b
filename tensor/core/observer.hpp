#pragma once

#include <ebb/tensor/tensor.hpp>
#include <string_view>
#include <utility>

namespace ebb::detail {

struct Call;

/// Learns of all that a thread does with tensors and settings. This is how a capture records.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void on_new_storage(const Tensor& owner) = 0;
  virtual void on_new_tensor(const Tensor& tensor) = 0;
  /// Before the primitive runs.
  virtual void on_dispatch(const Call& call, Device device) = 0;
  /// The primitive has thrown. The step may catch that, and take another course.
  virtual void on_failure() = 0;
  /// Before a handle is read, moved or assigned to.
  virtual void on_handle(const Tensor& handle) noexcept = 0;
  /// Before the gradient of `variable` is looked at, or replaced unseen.
  virtual void on_gradient(const Tensor& variable, bool is_read) = 0;
  /// Throws unless the tensor is new, and no primitive has touched it.
  virtual void on_host_access(const Tensor& tensor) = 0;
  virtual void on_setting(const std::shared_ptr<double>& setting) = 0;
};

inline thread_local constinit Observer* observer = nullptr;

/// Replaces the thread's observer for a scope. With none, what is made there counts as older than the recording.
class ObserverScope {
 public:
  [[nodiscard]] explicit ObserverScope(Observer* next) : previous_(std::exchange(observer, next)) {}
  ~ObserverScope() { observer = previous_; }
  ObserverScope(const ObserverScope&) = delete;
  ObserverScope& operator=(const ObserverScope&) = delete;

 private:
  Observer* previous_;
};

/// For what a replay could not repeat.
void refuse_while_recording(std::string_view op, std::string_view advice = "call it between the steps");

}  // namespace ebb::detail
