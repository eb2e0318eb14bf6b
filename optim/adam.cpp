#include <ebb/optim/adam.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/primitives.hpp>

namespace ebb::optim {

using namespace detail;

Adam::Adam(Tensors parameters, const AdamOptions& options)
    : Optimizer("Adam", std::move(parameters), options.lr), options_(options) {
  for (const double beta : options.betas) {
    check(beta >= 0 && beta < 1, "Adam", "the betas must be in [0, 1), got ", beta);
  }
  check(options.eps >= 0, "Adam", "eps must not be negative, got ", options.eps);
  check(options.weight_decay >= 0, "Adam", "weight_decay must not be negative, got ", options.weight_decay);
}

void Adam::step() { run({AdamRule{options_.betas[0], options_.betas[1], options_.eps, options_.weight_decay}}); }

}  // namespace ebb::optim
