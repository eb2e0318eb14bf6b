#pragma once

#include <cstddef>
#include <cstdint>
#include <ebb/tensor/dtype.hpp>

namespace ebb::detail {

/// The recurrent cells. Their formulas are in cells.inl.
enum class Cell : uint8_t { tanh, relu, gru, lstm };

constexpr int64_t gates_of(Cell cell) {
  if (cell == Cell::lstm) return 4;
  return cell == Cell::gru ? 3 : 1;
}

/// How many vectors make up the state, and how many activations a step keeps for its gradient.
constexpr int64_t states_of(Cell cell) { return cell == Cell::lstm ? 2 : 1; }
constexpr int64_t activations_of(Cell cell) { return gates_of(cell) > 1 ? 4 : 0; }

/// The elementwise part of one time step, forward or backward. Each array has a row for each sequence.
struct CellStep {
  Cell cell;
  DType dtype;
  int64_t batch, hidden, time;
  const int64_t* lengths;  // may be null

  const std::byte* before;  // the states
  std::byte* after;
  std::byte* activations;  // may be null going forward
  // Going forward, these two are read. Going backward they get their gradients, and may be the same.
  std::byte* from_input;
  std::byte* from_hidden;

  // Only going backward. The gradient of `after` is the sum of all three.
  const std::byte* upstream = nullptr;
  const std::byte* through_weight = nullptr;  // of h alone
  std::byte* carried = nullptr;               // gets what reaches `before` past the weight
};

}  // namespace ebb::detail
