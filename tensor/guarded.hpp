#pragma once

#include <memory>

namespace ebb::detail {

/// A C++ value that decides what a step does, such as a module's mode. A captured step that has read it has a guard
/// on it, and is recorded anew when it changes. Copies share the value, so that it survives its owner's moves.
class Guarded {
 public:
  explicit Guarded(double value) : value_(std::make_shared<double>(value)) {}
  Guarded(const Guarded&) = default;
  Guarded& operator=(const Guarded&) = default;
  ~Guarded() = default;

  double get() const;
  void set(double value);
  /// For a count of changes: what follows depends on it, or changes it.
  void note_read() const { get(); }
  void increment() { set(get() + 1); }

 private:
  std::shared_ptr<double> value_;
};

}  // namespace ebb::detail
