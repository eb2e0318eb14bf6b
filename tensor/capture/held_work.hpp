#pragma once

#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/primitives/tape.hpp>

namespace ebb::detail::planning {

/// The primitives that a call has dispatched and not yet run, in a form that is quick to write and to compare.
class HeldWork {
 public:
  /// A storage that the work touches. They are numbered in the order of their first use.
  struct Slot {
    Address address() const { return storage->address() + origin; }

    std::shared_ptr<Storage> storage;
    int64_t origin = 0;  // where an argument begins, from which its operands' offsets count
    size_t last_use = 0;
    bool is_new = false;  // it has no memory yet
    bool is_written = false;
    bool is_argument_or_result = false;
    bool may_pack = false, may_copy = false;  // as in Buffer
    bool is_literal = false;                  // small, and likely to have the same values in each call
    bool outlives = false;                    // a tensor or a graph still has it when the work runs
  };

  explicit HeldWork(const Observer& holder) : holder_(&holder) {}

  void set_arguments(const Tensors& arguments);
  void set_results(const Tensors& results);
  /// No other thread may hold a kernel that delays this one.
  void add(const Call& call, Device device);
  /// Null unless the work touches it.
  const Slot* find(Storage& storage) const;
  /// Whether it has grown so long, or keeps so much memory from being freed, that it should run now.
  bool is_full();

  /// Completes the structure. After that, the work can only be run and cleared.
  void close();
  /// All that a plan depends on, but for the primitives' fields and the offsets.
  const std::vector<int64_t>& structure() const { return structure_; }
  const std::vector<Primitive>& primitives() const { return primitives_; }
  /// Of each operand that is not absent, in bytes.
  const std::vector<int64_t>& offsets() const { return offsets_; }
  const std::vector<Slot>& slots() const { return slots_; }

  /// With a buffer for each slot, and a step for each primitive.
  Tape to_tape() const;
  /// Runs the kernels as an eager call would have, with its use of memory.
  void run_one_by_one();
  /// After a failure: the new tensors that have no values must not pass for good ones.
  void mark_results_lost();
  void clear();

 private:
  class Reader;

  /// Finds the slots of the storages that the work does not write. The others know theirs.
  class Index {
   public:
    /// Null or the storage, and its slot.
    using Entry = std::pair<const Storage*, size_t>;

    const Entry& find(const Storage* storage) const { return entries_[position_of(storage)]; }
    void add(const Storage* storage, size_t slot);
    void clear();

   private:
    size_t position_of(const Storage* storage) const;

    std::vector<Entry> entries_ = std::vector<Entry>(64);
    std::vector<size_t> used_;
  };

  size_t add_slot(const TensorImpl& tensor, Access access);
  void add_operand(const Tensor& operand, Access access);
  static void let_go(Slot& slot);

  const Observer* holder_;
  std::vector<std::pair<const Storage*, int64_t>> arguments_;  // sorted, with their offsets
  std::vector<int64_t> structure_, offsets_;
  std::vector<Primitive> primitives_;
  std::vector<Slot> slots_;
  Index index_;
  int64_t unchecked_bytes_ = 0;  // of the slots with memory that is_full() has not looked at
};

}  // namespace ebb::detail::planning
