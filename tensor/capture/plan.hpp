#pragma once

#include <ebb/tensor/capture/held_work.hpp>
#include <ebb/tensor/capture/numbers.hpp>
#include <ebb/tensor/capture/program.hpp>

namespace ebb::detail::planning {

/// A program for all held work of one structure. It knows no tensor: each run takes the storages from the work.
/// At first it assumes that numbers, offsets and literals stay as they were. Once one changes, it is compiled again
/// without that.
class Plan {
 public:
  explicit Plan(const HeldWork& work);

  /// Whether the work differs from the first at most in numbers and offsets.
  bool matches(const HeldWork& work) const;
  /// Notes what differs in such work. Tells whether the program can run it without a new compile().
  bool admit(const HeldWork& work);
  void compile(const HeldWork& work);
  /// Gives memory to the new tensors that outlive the work. Nothing has run if this throws.
  void bind(const HeldWork& work, Arenas& arenas);
  void run(const HeldWork& work, Arenas& arenas);

  size_t length() const { return primitives_.size(); }
  std::string describe() const { return program_ ? program_->describe() : ""; }

 private:
  void note_move(size_t slot, Address address);

  std::vector<int64_t> structure_;
  std::vector<Primitive> primitives_;
  std::vector<int64_t> offsets_;
  std::vector<bool> numbers_vary_, offset_varies_;       // for each primitive, and each offset
  std::vector<int> restlessness_;                        // for each slot: raised by each move, and lowered by each stay
  std::map<size_t, std::shared_ptr<Storage>> literals_;  // by slot: copies of those that have not changed
  bool is_current_ = false;

  std::optional<NumberInputs> numbers_;
  std::optional<Program> program_;
};

}  // namespace ebb::detail::planning
