#pragma once

namespace thrust {

/// The emulated scan calls `f(index, value)` itself.
template <class F>
F make_tabulate_output_iterator(F f) {
  return f;
}

}  // namespace thrust
