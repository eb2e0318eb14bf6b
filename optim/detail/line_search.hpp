#pragma once

#include <ebb/tensor/tensor.hpp>
#include <functional>

namespace ebb::detail {

/// The objective at a distance along a direction.
struct Probe {
  double distance, loss, slope;
  Tensor gradient;
};

struct LineSearchLimits {
  double least_interval;  // at which it stops narrowing
  int64_t iterations;
};

/// Finds a distance that meets the strong Wolfe conditions, by Nocedal and Wright's algorithms 3.5 and 3.6 with the
/// safeguards that PyTorch uses, or else the best that it has seen.
Probe search_strong_wolfe(const std::function<Probe(double)>& probe, const Probe& origin, double first_distance,
                          const LineSearchLimits& limits);

}  // namespace ebb::detail
