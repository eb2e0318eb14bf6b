#pragma once

#include <ebb/tensor/capture/held_work.hpp>
#include <ebb/tensor/capture/numbers.hpp>
#include <ebb/tensor/capture/program.hpp>

namespace ebb::detail::planning {

struct Footprint {
  int64_t arena = 0, results = 0;  // in bytes
};

/// A program for all held work of one structure. It knows no tensor: each run takes the storages from the work.
/// At first it assumes that numbers, offsets and literals stay as they were. Once one changes, it is compiled again
/// without that.
class Plan {
 public:
  explicit Plan(const HeldWork& work);

  /// False unless the work differs from the first at most in numbers, offsets and literals. It notes those that do.
  bool admit(const HeldWork& work);
  /// Whether the program can run all work that has been admitted.
  bool is_compiled() const { return is_compiled_; }
  void compile(const HeldWork& work, Program::Memory memory);
  /// On the CPU, for the last compile().
  Footprint footprint() const { return footprint_; }
  /// Gives memory to the new tensors that outlive the work. Nothing has run if this throws.
  void bind(const HeldWork& work, Arenas& arenas);
  void run(const HeldWork& work, Arenas& arenas);

  std::string describe() const { return program_ ? program_->describe() : ""; }

 private:
  bool admit_primitives(const HeldWork& work);
  void note_move(size_t slot, Address address);

  std::vector<int64_t> structure_;
  std::vector<Primitive> primitives_;
  uint64_t edition_;  // of the last work that was admitted
  std::vector<int64_t> offsets_;
  std::vector<bool> numbers_vary_, offset_varies_;       // for each primitive, and each offset
  std::vector<int> restlessness_;                        // for each slot: raised by each move, and lowered by each stay
  std::map<size_t, std::shared_ptr<Storage>> literals_;  // by slot: copies of those that have not changed
  bool is_compiled_ = false;

  std::vector<size_t> bound_slots_;  // the externals and the results
  Footprint footprint_;
  std::optional<NumberInputs> numbers_;
  std::optional<Program> program_;
};

}  // namespace ebb::detail::planning
