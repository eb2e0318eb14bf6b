#pragma once

#include <ebb/ebb.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {

inline constexpr double kTight = 1e-10;
inline constexpr double kTightF32 = 1e-4;

/// The arrays that tests/fixtures/toolbox.py has written under one prefix.
struct Answers {
  const Tensor& operator[](const std::string& name) const { return all().at(prefix + "/" + name); }
  bool has(const std::string& name) const { return all().contains(prefix + "/" + name); }

  static const StateDict& all() {
    static const StateDict arrays = load_npz(fixture_path("toolbox").replace_extension(".npz"));
    return arrays;
  }

  std::string prefix;
};

inline Tensor draw(const Shape& shape) { return randn(shape, {DType::f64}); }
inline Tensor flipped(const Tensor& matrices) { return matrices.transpose(-2, -1); }

}  // namespace ebb::test
