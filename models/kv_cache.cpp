#include <ebb/common/errors.hpp>
#include <ebb/models/kv_cache.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>

namespace ebb::models {

using namespace detail;

namespace {

Tensor with_capacity(const Tensor& like, int64_t capacity) {
  return empty({like.size(0), like.size(1), capacity, like.size(3)}, {like.dtype(), like.device()});
}

}  // namespace

void KVCache::crop(int64_t length) {
  expect(length >= 0 && length <= length_, "KVCache: cannot crop ", length_, " tokens to ", length);
  length_ = length;
  if (length == 0) layers_.clear();
}

void KVCache::select(const Tensor& rows) {
  const auto picked = [&](const Tensor& stored) {
    const Tensor filled = index_select(stored.slice(2, 0, length_), 0, rows.to(stored.device()));
    Tensor result = with_capacity(filled, stored.size(2));
    result.slice(2, 0, length_) = filled;
    return result;
  };
  for (KeysAndValues& layer : layers_) layer = {picked(layer.keys), picked(layer.values)};
}

KeysAndValues KVCache::update(size_t layer, const KeysAndValues& added) {
  length_ = length();  // which is 0 after a move
  if (layer == layers_.size() && length_ == 0) layers_.emplace_back();
  expect(layer < layers_.size(), "KVCache: it was filled by a model with ", layers_.size(), " layers");
  return {write(layers_[layer].keys, added.keys), write(layers_[layer].values, added.values)};
}

Tensor KVCache::write(Tensor& stored, const Tensor& added) const {
  const int64_t end = length_ + added.size(2);
  if (length_ == 0) stored = with_capacity(added, std::max(capacity_, end));
  if (stored.size(0) != added.size(0) || stored.size(1) != added.size(1) || stored.size(3) != added.size(3) ||
      stored.dtype() != added.dtype()) {
    refuse("KVCache: it holds ", stored.dtype(), stored.slice(2, 0, length_).shape(), ", and cannot take ",
           added.dtype(), added.shape(), "; another batch or model needs another cache");
  }
  if (end > stored.size(2)) {
    const Tensor larger = with_capacity(stored, std::max(end, 2 * stored.size(2)));
    larger.slice(2, 0, length_) = stored.slice(2, 0, length_);
    stored = larger;
  }
  stored.slice(2, length_, end) = added;
  return stored.slice(2, 0, end);
}

}  // namespace ebb::models
