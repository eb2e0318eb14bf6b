#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/watched.hpp>

namespace ebb::detail {

double Watched::get() const {
  if (observer != nullptr) observer->on_setting(value_);
  return *value_;
}

void Watched::set(double value) {
  if (observer != nullptr) observer->on_setting(value_);
  *value_ = value;
}

}  // namespace ebb::detail
