#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::models {

/// Keys and values, each [batch, heads, length, features].
struct KeysAndValues {
  Tensor keys, values;
};

/// What a model's attention layers remember of the tokens so far. It is written in place, and doubles when it is full.
/// It can be moved but not copied, since two copies would write to the same memory.
class KVCache {
 public:
  /// With room for so many tokens in each sequence.
  explicit KVCache(int64_t capacity = 0) : capacity_(capacity) {}
  KVCache(KVCache&&) noexcept = default;
  KVCache& operator=(KVCache&&) noexcept = default;
  ~KVCache() = default;

  /// How many tokens each sequence has, with any padding.
  int64_t length() const { return layers_.empty() ? 0 : length_; }
  /// Forgets all but the first `length` tokens.
  void crop(int64_t length);
  /// Keeps the sequences at these i64 positions, in that order. One may be taken twice.
  void select(const Tensor& rows);

  /// For a model: each layer in turn writes its new tokens, and gets all of them. Then advance() counts them.
  [[nodiscard]] KeysAndValues update(size_t layer, const KeysAndValues& added);
  void advance(int64_t tokens) { length_ += tokens; }

 private:
  [[nodiscard]] Tensor write(Tensor& stored, const Tensor& added) const;

  std::vector<KeysAndValues> layers_;
  int64_t capacity_;
  int64_t length_ = 0;
};

}  // namespace ebb::models
