#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/meta_tensors.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>

namespace ebb::detail {

bool& skips_draws() {
  thread_local bool skips = false;
  return skips;
}

void move_without_values(std::string_view op, const Tensor& tensor, Device device) {
  refuse_while_frozen(op);
  check(owns_elements_alone(tensor), op,
        device == Device::meta
            ? "under skip_init(), a tensor that shares its elements cannot take random values; use nn::init for it"
            : "a tensor on the meta device cannot take values while it shares its elements with a view, a detach() or "
              "a state_dict(); write to the whole parameter under NoGrad, or use load_state_dict()");
  take_elements(tensor, allocate(tensor.shape(), array(tensor).order(), tensor.dtype(), device));
}

}  // namespace ebb::detail
