#pragma once

// How a captured step or a traced graph follows its function.

#include <ebb/tensor/core/storage.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <string_view>
#include <utility>

namespace ebb::detail {

struct Call;
struct Primitive;

/// Learns of each primitive that a thread dispatches. It may hold the kernels back, and run them later.
class Observer {
 public:
  virtual ~Observer() = default;

  /// Whether it records a step whose replays will run no C++ code.
  virtual bool is_frozen() const = 0;
  virtual bool defers_allocation() const { return false; }
  /// Before the primitive runs. If true, the observer has taken the running upon itself. Views do not come here.
  virtual bool on_dispatch(const Call& call, Device device) = 0;

  /// Runs its held kernels if they delay this access. Any thread may call it.
  virtual void release_for(Storage& /*storage*/, Access /*access*/) {}
  virtual void release_all() {}

  virtual void on_new_storage(const Tensor& /*owner*/) {}
  /// The primitive has thrown. The step may catch that, and take another course.
  virtual void on_failure() {}
  /// Before the gradient of `variable` is looked at, or replaced unseen.
  virtual void on_gradient(const Tensor& /*variable*/, bool /*is_read*/) {}
  /// Before a caller gets the tensor's address.
  virtual void on_host_access(const Tensor& /*tensor*/) {}

  // Only a graph of values needs the rest.

  /// Whether it wants the layers and other such operations whole, through run_as_node().
  virtual bool takes_nodes() const { return false; }
  virtual Tensors run_as_node(std::string_view /*op*/, const Tensors& /*inputs*/,
                              const TracedAttributes& /*attributes*/, const std::function<Tensors()>& compute) {
    return compute();
  }
  /// Whether it wants the composed form of a fused primitive.
  virtual bool declines(const Primitive& /*primitive*/) const { return false; }
  /// Views come here, but only while there is a TraceHook.
  virtual void on_movement(const Call& /*call*/) {}
  virtual void on_detach(const Tensor& /*original*/, const Tensor& /*detached*/) {}
  /// Before any code but a kernel touches the elements.
  virtual void on_elements(const Tensor& /*tensor*/, Access /*access*/) {}

 private:
  friend void enlist(const std::shared_ptr<Observer>& holder);

  int enlisted_after_forks_ = -1;
};

inline thread_local constinit Observer* observer = nullptr;

/// Whether this thread's kernels are being held back, so that a new tensor may never need memory of its own.
inline bool defers_allocation() { return observer != nullptr && observer->defers_allocation(); }

/// Replaces the thread's observer for a scope. With none, kernels run at once, and are no part of the step.
class ObserverScope {
 public:
  [[nodiscard]] explicit ObserverScope(Observer* next) : previous_(std::exchange(observer, next)) {}
  ~ObserverScope() { observer = previous_; }
  ObserverScope(const ObserverScope&) = delete;
  ObserverScope& operator=(const ObserverScope&) = delete;

 private:
  Observer* previous_;
};

/// Lets other threads find an observer that is about to hold kernels back. It costs nothing the second time.
void enlist(const std::shared_ptr<Observer>& holder);

/// Runs the kernels that delay this access, whichever thread but `except` holds them.
void release_held_kernels(Storage& storage, Access access, const Observer* except = nullptr);
/// Runs all that this thread holds back. Call it before changing a setting that kernels read.
inline void release_held_kernels() {
  if (observer != nullptr) observer->release_all();
}

void settle_slowly(Storage& storage, Access access);
/// Call this before touching a storage's memory. It then has some, with the values that an eager call would have left.
inline void settle(Storage& storage, Access access) {
  if (storage.holds().delay(access) || !storage.has_memory()) settle_slowly(storage, access);
}

/// For what the replay of a frozen step could not repeat.
void refuse_while_frozen(std::string_view op, std::string_view advice = "call it between the steps");

}  // namespace ebb::detail
