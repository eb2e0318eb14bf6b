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
    explicit Slot(const std::shared_ptr<Storage>& used) : storage(used), is_new(!used->has_memory()) {}
    Address address() const { return storage->address() + origin; }

    std::shared_ptr<Storage> storage;
    int64_t origin = 0;  // where an argument begins, from which its operands' offsets count
    bool is_new;         // it has no memory yet
    bool is_written = false;
    bool is_argument_or_result = false;
    bool keeps_packed = false, keeps_copies = false;  // as in Buffer
    bool is_literal = false;                          // small, and likely to have the same values in each call
    bool outlives = false;                            // a tensor or a graph still has it when the work runs
  };

  /// An operand that keeps a primitive from being added.
  struct Obstacle {
    Storage* storage = nullptr;  // null if there is none
    /// If set, another thread's held kernels delay this access. If not, the storage must be used at once.
    std::optional<Access> delayed{};
  };

  explicit HeldWork(const Observer& holder) : holder_(&holder) {}

  void set_arguments(const Tensors& arguments);
  void set_results(const Tensors& results);
  /// Unless there is an obstacle, which it returns. Then the work is as it was, but may have more slots.
  Obstacle add(const Call& call, Device device);
  /// Null unless the work touches it.
  const Slot* find(Storage& storage) const;
  /// Whether it has grown so long, or keeps so much memory from being freed, that it should run now.
  bool is_full();

  /// Completes the structure. After that, the work can only be run and cleared.
  void close();
  /// All that a plan depends on, but for the primitives' fields and the offsets.
  std::span<const int64_t> structure() const { return structure_.all(); }
  std::span<const Primitive> primitives() const { return std::span(primitives_).first(length_); }
  /// Work with the same number and length has the same primitives.
  uint64_t edition() const { return edition_; }
  /// Of each operand that is not absent, in bytes.
  std::span<const int64_t> offsets() const { return offsets_.all(); }
  const std::vector<Slot>& slots() const { return slots_; }
  /// Of the new tensors and the weights: at least so much memory is touched.
  int64_t touched_bytes() const { return touched_bytes_; }
  bool leaves_cpu() const { return leaves_cpu_; }

  /// With a buffer for each slot, and a step for each primitive.
  Tape to_tape() const;
  /// Runs the kernels as an eager call would have, with its use of memory.
  void run_one_by_one();
  /// After a failure: the new tensors that have no values must not pass for good ones.
  void mark_results_lost();
  void clear();

 private:
  class Reader;

  /// A vector that is checked for room once for many words.
  class Words {
   public:
    /// Where the next words go, with room for `most` of them.
    int64_t* open(size_t most) {
      if (size_ + most > words_.size()) words_.resize(2 * (size_ + most));
      return words_.data() + size_;
    }
    void close(const int64_t* end) { size_ = static_cast<size_t>(end - words_.data()); }
    std::span<const int64_t> all() const { return {words_.data(), size_}; }
    void clear() { size_ = 0; }

   private:
    std::vector<int64_t> words_;
    size_t size_ = 0;
  };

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

  Obstacle claim(const TensorImpl& tensor, Access access, uint32_t& number);
  void describe_external(Slot& slot, Access access);
  template <Access kAccess>
  Obstacle add_operands(TensorList operands, int64_t*& word, int64_t*& offset);
  static void let_go(Slot& slot);

  const Observer* holder_;
  std::vector<std::pair<const Storage*, int64_t>> arguments_;  // sorted, with their offsets
  Words structure_, offsets_;
  std::vector<Primitive> primitives_;  // which outlast clear(), since the next work most likely has the same
  size_t length_ = 0;
  uint64_t edition_ = 0;
  std::vector<Slot> slots_;
  Index index_;
  int64_t touched_bytes_ = 0;
  bool leaves_cpu_ = false;
  int64_t unchecked_bytes_ = 0;  // of the slots with memory that is_full() has not looked at
};

}  // namespace ebb::detail::planning
