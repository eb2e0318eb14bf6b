#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/observer.hpp>

namespace ebb::detail {

constinit std::atomic<int> recording_threads = 0;

void refuse_while_recording(std::string_view op, std::string_view advice) {
  check(observer == nullptr, op, "not possible inside capture(), whose replays run no C++ code; ", advice);
}

}  // namespace ebb::detail
