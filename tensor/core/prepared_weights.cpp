#include <algorithm>
#include <ebb/tensor/core/fork.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/prepared_weights.hpp>
#include <ebb/tensor/core/trace_span.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <thread>
#include <unordered_map>

namespace ebb {

using namespace detail;

namespace {

using Forms = std::vector<std::shared_ptr<PreparedWeight>>;

int64_t bytes_in(const Preparation& preparation) {
  return preparation.result.numel() * element_size(preparation.result.dtype);
}

/// Forms must end outside its lock, since each is a storage that may have forms of its own.
class Shelf {
 public:
  /// Holds the lock for as long as it lives.
  class Locked {
   public:
    Shelf* operator->() const { return &shelf_; }

   private:
    static Shelf& instance() {
      static auto* const shelf = new Shelf;  // never destroyed: static tensors may outlive any other object
      return *shelf;
    }

    Shelf& shelf_ = instance();
    std::scoped_lock<std::mutex> lock_{fork_safe_mutex<Shelf>()};
  };

  std::shared_ptr<PreparedWeight> find(const Storage& storage, const Array& weight, const Preparation& preparation) {
    const auto own = forms_.find(&storage);
    if (own == forms_.end()) return nullptr;
    const auto is_it = [&](const auto& form) { return form->is_form_of(weight, preparation); };
    const auto found = std::ranges::find_if(own->second, is_it);
    return found != own->second.end() ? *found : nullptr;
  }

  /// When the shelf is full nothing gives way: a model uses its weights in turn, so each would go just before its use.
  bool has_room(const Storage& storage, const Preparation& preparation) const {
    constexpr int64_t kLittle = int64_t{48} << 20;
    const int64_t more = bytes_in(preparation);
    if (preparation.saves_little && bytes + more > kLittle) return false;
    constexpr int64_t kMostCopies = 8;  // or the slices of a weight could fill the shelf
    int64_t own_bytes = more;
    if (const auto own = forms_.find(&storage); own != forms_.end()) {
      for (const auto& form : own->second) own_bytes += form->storage()->owned_bytes();
    }
    return more <= limit - bytes && own_bytes <= kMostCopies * storage.owned_bytes();
  }

  /// Gives the form that is there afterwards, since another thread may have been quicker.
  std::shared_ptr<PreparedWeight> add(Storage& storage, const Array& weight, const Preparation& preparation,
                                      const std::shared_ptr<PreparedWeight>& form) {
    if (auto earlier = find(storage, weight, preparation)) return earlier;
    forms_[&storage].push_back(form);
    bytes += form->storage()->owned_bytes();
    storage.note_prepared();
    return form;
  }

  /// Moves to `gone` the storage's forms that `goes` picks, and tells whether any stay.
  template <class Goes>
  bool remove(const Storage* storage, Forms& gone, const Goes& goes) {
    const auto own = forms_.find(storage);
    if (own == forms_.end()) return false;
    for (std::shared_ptr<PreparedWeight>& form : own->second) {
      if (!goes(form)) continue;
      bytes -= form->storage()->owned_bytes();
      gone.push_back(std::move(form));
    }
    std::erase(own->second, nullptr);
    if (!own->second.empty()) return true;
    forms_.erase(own);
    return false;
  }

  /// Also the forms of its forms, so that a refresh needs no lock.
  bool outdate(const Storage* storage, Forms& gone) {
    return remove(storage, gone, [&](const auto& form) {
      form->mark_outdated();
      outdate(form->storage().get(), gone);
      return form.use_count() == 1;
    });
  }

  void remove_unkept(Forms& gone) {
    for (auto next = forms_.begin(); next != forms_.end();)
      remove(next++->first, gone, [](const auto& form) { return form.use_count() == 1; });
  }

  int64_t bytes = 0;
  int64_t limit = int64_t{1} << 30;

 private:
  std::unordered_map<const Storage*, Forms> forms_;
};

}  // namespace

PreparedWeight::PreparedWeight(const Array& weight, Device device, Preparation preparation, Address wish)
    : weight_(weight),
      preparation_(std::move(preparation)),
      storage_(std::make_shared<Storage>(device, bytes_in(preparation_), Storage::Allocation::deferred)) {
  storage_->take_memory(wish);
  storage_->mark_as_weight();
  preparation_.result.address = storage_->address();
  compute();
}

bool PreparedWeight::is_form_of(const Array& weight, const Preparation& preparation) const {
  return weight.address == weight_.address && preparation.format == preparation_.format &&
         same_geometry(weight, weight_) && same_geometry(preparation.result, preparation_.result);
}

void PreparedWeight::compute() const {
  Backend& target = backend(storage_->device());
  Workspace workspace(target);
  target.run({preparation_.primitive, {{&weight_}, {&preparation_.result}}}, workspace);
}

void PreparedWeight::refresh() {
  while (state_ != State::current) {
    if (State expected = State::outdated; !state_.compare_exchange_strong(expected, State::refreshing)) {
      std::this_thread::yield();
      continue;
    }
    try {
      compute();
    } catch (...) {
      state_ = State::outdated;
      throw;
    }
    state_ = State::current;
  }
}

std::shared_ptr<PreparedWeight> detail::prepared(Storage& storage, const Array& weight, const Preparation& preparation,
                                                 Prepare when, Address wish) {
  if (auto known = Shelf::Locked()->find(storage, weight, preparation)) {
    known->refresh();
    return known;
  }
  if (when == Prepare::if_there_is_room && !Shelf::Locked()->has_room(storage, preparation)) return nullptr;
  const auto form = std::make_shared<PreparedWeight>(weight, storage.device(), preparation, wish);
  return Shelf::Locked()->add(storage, weight, preparation, form);
}

Tensor detail::prepared_copy(const Tensor& source, const Dims& order, DType dtype) {
  Storage& storage = *impl(source).storage;
  const bool is_eager = observer == nullptr || !(observer->is_frozen() || defers_allocation());
  if (is_eager && is_weight_in_inference(storage) && !is_traced() && storage.note_reuse()) {
    const Array copy{{}, dtype, source.shape(), dense_strides(source.shape(), order)};
    if (const auto form = prepared(storage, elements(source, Access::read), {Copy{}, copy}))
      return make_tensor(copy, form->storage());
  }
  return copy_as(source, order, dtype);
}

bool detail::is_weight_in_inference(const Storage& storage) {
  return storage.is_weight() && !is_grad_enabled() && !storage.is_exposed() && storage.device() != Device::meta;
}

bool detail::outdate_prepared(const Storage& storage) {
  Forms gone;
  return Shelf::Locked()->outdate(&storage, gone);
}

void detail::forget_prepared(const Storage& storage) {
  Forms gone;
  Shelf::Locked()->remove(&storage, gone, [](const auto& /*form*/) { return true; });
}

void detail::drop_prepared_weights() {
  Forms gone;
  Shelf::Locked()->remove_unkept(gone);
}

int64_t prepared_weights_bytes() { return Shelf::Locked()->bytes; }
int64_t get_prepared_weights_limit() { return Shelf::Locked()->limit; }

void set_prepared_weights_limit(int64_t bytes) {
  check(bytes >= 0, "set_prepared_weights_limit", "the limit cannot be negative, got ", bytes);
  Shelf::Locked()->limit = bytes;
  if (prepared_weights_bytes() > bytes) drop_prepared_weights();
}

}  // namespace ebb
