#pragma once

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/primitives/map_ops.hpp>
#include <ebb/tensor/scalar.hpp>
#include <optional>
#include <vector>

namespace ebb::detail {

/// Maps and casts that run together, tile by tile, so that their intermediate values stay close to the processor.
/// All compute in one dtype if the backend asks for that, over positions [0, count) of dense results. Only a backend's
/// own passes make chains. It has an input for each source, and an output, which may be absent, for each link.
struct Chain {
  static constexpr std::string_view name = "chain";
  static constexpr size_t kMaxSources = 8;
  static constexpr size_t kMaxLinks = 12;

  /// At position i, element (i / repeat) % period of a dense array. That covers a scalar, a row and a column.
  struct Pattern {
    int64_t repeat, period;
    bool operator==(const Pattern&) const = default;
  };

  /// Of an array that is a slice of a wider one: its positions come in runs of `length` that lie `stride` apart.
  struct Gaps {
    int64_t length, stride;
    bool operator==(const Gaps&) const = default;
  };

  struct Source {
    Pattern pattern;
    Scalar constant = 0;  // in place of an absent array
    std::optional<Gaps> gaps{};
  };

  struct Link {
    std::optional<MapOp> op;                   // none for a cast
    DType dtype;                               // that its result is rounded to
    std::array<size_t, kMaxArity> operands{};  // source i, or link i - kMaxSources
    std::optional<Gaps> gaps{};
  };

  DType dtype;
  int64_t count;
  std::vector<Source> sources{};
  std::vector<Link> links{};
};

bool is_dense(const Array& array);

/// How `operand` broadcasts over the positions of a dense `result`, if a chain can follow that.
std::optional<Chain::Pattern> pattern_of(const Array& operand, const Array& result);

/// The gaps of an `operand` with the shape of `result`, if it lies in the same order and has gaps at one level alone.
std::optional<Chain::Gaps> gaps_of(const Array& operand, const Array& result);

}  // namespace ebb::detail
