#include <ebb/optim/sgd.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/primitives.hpp>

namespace ebb::optim {

using namespace detail;

SGD::SGD(Tensors parameters, const SGDOptions& options)
    : Optimizer("SGD", std::move(parameters), options.lr), options_(options) {
  check(options.momentum >= 0, "SGD", "momentum must not be negative, got ", options.momentum);
  check(options.weight_decay >= 0, "SGD", "weight_decay must not be negative, got ", options.weight_decay);
  check(!options.nesterov || (options.momentum > 0 && options.dampening == 0), "SGD",
        "nesterov needs momentum and no dampening");
}

void SGD::step() { run({SgdRule{options_.momentum, options_.dampening, options_.weight_decay, options_.nesterov}}); }

}  // namespace ebb::optim
