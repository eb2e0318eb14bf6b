#include <pthread.h>

#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/meta_tensors.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/ops/process_streams.hpp>
#include <ebb/tensor/ops/random_stream.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <ebb/tensor/primitives/philox.hpp>
#include <ebb/tensor/random.hpp>
#include <mutex>

namespace ebb {

using namespace detail;

namespace {

struct Generator {
  std::recursive_mutex mutex;  // a TraceHook may draw during a draw
  RandomStream stream{zeros({2}, {.dtype = DType::i64})};
};

Generator& generator() {
  const ObserverScope unobserved(nullptr);
  static Generator* const instance = [] {
    auto* created = new Generator;  // never destroyed: static destructors may still draw
    pthread_atfork(nullptr, nullptr, [] { new (&generator().mutex) std::recursive_mutex; });  // its holder is gone
    return created;
  }();
  return *instance;
}

thread_local RandomStream* local_stream = nullptr;

const Tensor& current_state() { return current_stream().state; }

Tensor first_state(uint64_t seed) { return tensor({static_cast<int64_t>(seed), int64_t{0}}); }

Tensor draw(const Random& random, const Shape& shape, DType dtype, std::optional<Device> device) {
  Tensor result = allocate(shape, dtype, skips_draws() ? Device::meta : device.value_or(Device::cpu));
  if (result.device() == Device::meta) return result;
  const auto lock = lock_if_shared();
  dispatch(random, {}, {result, current_state()});
  impl(current_state()).storage->note_write();
  return result;
}

Tensor draw_reals(std::string_view op, Distribution distribution, const Shape& shape, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(DType::f32);
  check(is_floating_point(dtype), op, "the dtype must be floating-point, got ", dtype);
  return draw({distribution}, shape, dtype, options.device);
}

/// Whether `dtype` holds every whole number from `first` to `last`.
bool holds_exactly(DType dtype, int64_t first, int64_t last) {
  return visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (std::integral<T>) {
      return first >= int64_t{std::numeric_limits<T>::min()} && last <= int64_t{std::numeric_limits<T>::max()};
    } else {
      return first >= -(int64_t{1} << kDigits<T>) && last <= int64_t{1} << kDigits<T>;
    }
  });
}

}  // namespace

RandomStream& detail::current_stream() { return local_stream != nullptr ? *local_stream : generator().stream; }

std::unique_lock<std::recursive_mutex> detail::lock_if_shared() {
  return local_stream != nullptr ? std::unique_lock<std::recursive_mutex>() : std::unique_lock(generator().mutex);
}

Tensor detail::swap_random_state(const Tensor& state) {
  const auto lock = lock_if_shared();
  Tensor previous = current_state().clone();
  if (state.defined()) current_state().copy_(state);
  return previous;
}

void manual_seed(uint64_t seed) {
  const auto lock = lock_if_shared();
  const std::shared_ptr<ProcessStreams> processes = current_stream().processes.lock();
  current_stream().loaded = {};
  current_state().copy_(first_state(processes ? processes->own_seed(seed) : seed));
}

Tensor get_rng_state() { return swap_random_state({}); }

void set_rng_state(const Tensor& state) {
  check(state.dtype() == DType::i64 && state.shape() == Shape{2}, "set_rng_state",
        "expected the i64[2] of get_rng_state(), got ", state.dtype(), state.shape());
  swap_random_state(state);
}

LocalSeed::LocalSeed(uint64_t seed) : outer_(local_stream) {
  refuse_while_frozen("LocalSeed", "use manual_seed() within a step");
  stream_ = {first_state(seed)};
  local_stream = &stream_;
}

LocalSeed::~LocalSeed() { local_stream = outer_; }

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return draw_reals("rand", Distribution::uniform, shape, options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return draw_reals("randn", Distribution::normal, shape, options);
}

Tensor rand_like(const Tensor& input, const TensorOptions& options) {
  return rand(input.shape(), {options.dtype.value_or(input.dtype()), options.device.value_or(input.device())});
}

Tensor randn_like(const Tensor& input, const TensorOptions& options) {
  return randn(input.shape(), {options.dtype.value_or(input.dtype()), options.device.value_or(input.device())});
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(DType::i64);
  check(low < high, "randint", "the range [", low, ", ", high, ") is empty");
  check(holds_exactly(dtype, low, high - 1), "randint", "the range [", low, ", ", high, ") does not fit in ", dtype);
  return draw({Distribution::integer, low, high}, shape, DType::i64, options.device).to(dtype);
}

Tensor randperm(int64_t n, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(DType::i64);
  check(n >= 0, "randperm", "n must not be negative, got ", n);
  check(n == 0 || holds_exactly(dtype, 0, n - 1), "randperm", n - 1, " does not fit in ", dtype);
  // Fisher-Yates from the inside out: each draw is read just before its slot joins the permutation.
  const Tensor result = randint(0, std::numeric_limits<int64_t>::max(), {n});
  const auto shuffle = [n](const Operands& operands) {
    auto* values = operands[HostCode::result].as<int64_t>();
    for (int64_t i = 0; i < n; ++i) {
      const int64_t other = values[i] % (i + 1);
      values[i] = values[other];
      values[other] = i;
    }
  };
  dispatch(HostCode{"randperm", shuffle}, {}, {result});
  return result.to(dtype).to(skips_draws() ? Device::meta : options.device.value_or(Device::cpu));
}

}  // namespace ebb
