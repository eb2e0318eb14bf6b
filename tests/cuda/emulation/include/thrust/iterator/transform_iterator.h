#pragma once

#include <cstdint>

namespace thrust {

template <class Iterator, class F>
struct TransformIterator {
  auto operator[](int64_t index) const { return f(source[index]); }

  Iterator source;
  F f;
};

template <class Iterator, class F>
TransformIterator<Iterator, F> make_transform_iterator(Iterator source, F f) {
  return {source, f};
}

}  // namespace thrust
