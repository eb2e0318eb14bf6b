#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/guarded.hpp>

namespace ebb::detail {

double Guarded::get() const {
  if (observer != nullptr) observer->on_setting(value_);
  return *value_;
}

void Guarded::set(double value) {
  if (observer != nullptr) observer->on_setting(value_);
  *value_ = value;
}

}  // namespace ebb::detail
