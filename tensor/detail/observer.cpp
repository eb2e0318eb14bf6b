#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/observer.hpp>
#include <ebb/tensor/watched.hpp>

namespace ebb::detail {

constinit std::atomic<int> recording_threads = 0;

void refuse_while_recording(std::string_view op, std::string_view advice) {
  check(observer == nullptr, op, "not possible inside capture(), whose replays run no C++ code; ", advice);
}

double Watched::get() const {
  if (observer != nullptr) observer->on_setting(value_);
  return *value_;
}

void Watched::set(double value) {
  if (observer != nullptr) observer->on_setting(value_);
  *value_ = value;
}

}  // namespace ebb::detail
