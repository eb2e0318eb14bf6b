// A model with every fused kernel, large enough for threads: its bits, and its use of the heap.

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#include <atomic>
#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace {

std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> large_allocations = 0;
std::atomic<int64_t> locks = 0;

void count_allocation(size_t bytes) {
  ++allocations;
  if (bytes >= size_t{1} << 20) ++large_allocations;
}

}  // namespace

// Every form of new ends in one of the functions that are counted here.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
extern "C" void __sanitizer_malloc_hook(const volatile void* /*block*/, size_t bytes) { count_allocation(bytes); }
#else
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* block, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) { return count_allocation(bytes), __libc_malloc(bytes); }
void* calloc(size_t count, size_t bytes) { return count_allocation(bytes), __libc_calloc(count, bytes); }
void* realloc(void* block, size_t bytes) { return count_allocation(bytes), __libc_realloc(block, bytes); }
void* memalign(size_t alignment, size_t bytes) { return count_allocation(bytes), __libc_memalign(alignment, bytes); }
void* aligned_alloc(size_t alignment, size_t bytes) { return memalign(alignment, bytes); }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#endif

#ifdef __SANITIZE_THREAD__  // whose aligned_alloc() does not call the hook
extern "C" void* __interceptor_aligned_alloc(size_t alignment, size_t bytes);
extern "C" void* aligned_alloc(size_t alignment, size_t bytes) {
  return count_allocation(bytes), __interceptor_aligned_alloc(alignment, bytes);
}
#endif

extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) {
  static auto* const next = reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  return ++locks, next(mutex);
}

namespace ebb::test {
namespace {

struct Everything : nn::Module {
  nn::Conv2d& stem = add("stem", nn::Conv2d(3, 24, 5));
  nn::Conv2d& conv = add("conv", nn::Conv2d(24, 24, 3, {.padding = 1}));
  nn::BatchNorm2d& batch_norm = add("batch_norm", nn::BatchNorm2d(24));
  nn::Conv2d& depthwise = add("depthwise", nn::Conv2d(24, 24, 3, {.padding = 1, .groups = 24}));
  nn::GRU& gru = add("gru", nn::GRU(24, 32, {.batch_first = true}));
  nn::LayerNorm& layer_norm = add("layer_norm", nn::LayerNorm({32}));
  nn::Dropout& dropout = add("dropout", nn::Dropout(0.1));
  nn::Linear& head = add("head", nn::Linear(32, 10));

  Tensor operator()(Tensor x) const {
    x = nn::max_pool2d(relu(stem(x)), 2);
    x = depthwise(relu(batch_norm(conv(x)) + x));
    x = layer_norm(gru(x.flatten(2).transpose(1, 2)).output);
    x = x + nn::gelu(nn::scaled_dot_product_attention(x, x, x, {.is_causal = true}));
    return head(dropout(mean(x, 1)));
  }
};

struct Training {
  Tensor step(const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor loss = nn::cross_entropy(model(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  }

  Everything model;
  optim::AdamW optimizer{model.parameters()};
  Tensor images = randn({2, 12, 3, 20, 20});
  Tensor labels = randint(0, 10, {2, 12});
};

std::map<std::string, Tensor> trained(int thread_count, bool is_captured) {
  const Threads threads(thread_count);
  manual_seed(1);
  Training training;
  const auto captured = capture(std::bind_front(&Training::step, &training));
  for (int i = 0; i < 3; ++i) {
    const Tensor x = training.images[i % 2];
    const Tensor y = training.labels[i % 2];
    is_captured ? captured(x, y) : training.step(x, y);
  }
  return training.model.state_dict();
}

TEST(Training, OneSeedGivesTheSameBitsOnAnyNumberOfThreadsCapturedOrNot) {
  const std::map<std::string, Tensor> expected = trained(1, false);
  for (const int threads : {1, 2, 3}) {
    for (const bool is_captured : {false, true}) {
      for (const auto& [name, tensor] : trained(threads, is_captured)) {
        EXPECT_MATCHES(tensor, expected.at(name)) << name << " on " << threads << " threads, captured: " << is_captured;
      }
    }
  }
}

/// Emptying the cache first shows that it hides none.
int64_t allocations_of(const std::function<void()>& action) {
  empty_cache();
  const int64_t before = allocations;
  action();
  return allocations - before;
}

TEST(Training, AFrozenReplayMakesNoHeapAllocation) {
  const Threads threads(3);
  Training training;
  const auto step = capture(std::bind_front(&Training::step, &training), {.frozen = true});
  const auto infer = capture([&](const Tensor& x) { return training.model(x); }, {.frozen = true});
  const Tensors x = unbind(training.images);
  const Tensors y = unbind(training.labels);
  Tensor loss;
  Tensor logits;
  const std::function<void()> both = [&] {
    for (size_t i = 0; i < x.size(); ++i) {
      loss = step(x[i], y[i]);
      logits = infer(x[i]);
    }
  };
  EXPECT_GT(allocations_of(both), 100);
  EXPECT_EQ(allocations_of(both), 0);
  EXPECT_EQ(step.stats().replays + infer.stats().replays, 6);
}

TEST(Inference, OverTheCallersBuffersTakesNoLockAndNoMemory) {
  const Threads one(1);
  const NoGrad no_grad;
  Everything model;
  model.eval();
  std::vector<float> pixels(size_t{3} * 20 * 20, 1);
  std::vector<float> logits(10);
  const Tensor input = from_blob(pixels.data(), {1, 3, 20, 20});
  const Tensor output = from_blob(logits.data(), {1, 10});
  for (const bool thread_safe : {true, false}) {
    const CaptureOptions options = thread_safe ? CaptureOptions{.frozen = true} : CaptureOptions{.thread_safe = false};
    const auto step = capture([&] { output.copy_(model(input)); }, options);
    for (int i = 0; i < 2; ++i) step();
    pixels[7] += 5;
    model.conv.weight *= 0.9;
    int64_t taken = 0;
    const std::function<void()> replay = [&] {
      const int64_t before = locks;
      step();
      taken = locks - before;
    };
    EXPECT_EQ(allocations_of(replay), 0);
    EXPECT_EQ(taken, thread_safe ? 1 : 0);
    EXPECT_MATCHES(output, model(input));
  }
}

TEST(Training, ReadingAValueNowAndThenNeedsNoFurtherMemory) {
  const Tensor w = variable(randn({1}));
  const Tensor x = randn({1 << 18});
  bool reads = false;
  const auto step = capture([&] {
    Tensor h = x;
    for (int i = 0; i < 20; ++i) h = softmax(h * w, 0);
    if (reads) h[0].item<float>();
    w.set_grad({});
    sum(h * x).backward();
  });
  for (int i = 0; i < 2; ++i) step();
  reads = true;
  for (int i = 0; i < 2; ++i) step();
  empty_cache();
  const int64_t before = large_allocations;
  reads = false;
  step();
  const int64_t borrowed = large_allocations - before;
  EXPECT_GE(borrowed, 20);  // so no arena has kept room for the activations
  reads = true;
  step();
  EXPECT_LT(large_allocations - before - borrowed, 5);
}

TEST(Inference, NeedsTheSameMemoryForSilenceAndForASignal) {
  const Threads one(1);
  const NoGrad no_grad;
  const nn::ConvTranspose2d decoder(32, 16, 4, {.stride = 2});
  const Tensor signal = randn({1, 32, 20, 20});
  for (const int first : {0, 1}) {
    const Tensor input = signal * first;
    const auto step = capture([&] { return decoder(input); }, {.frozen = true});
    for (int i = 0; i < 2; ++i) step();
    input.copy_(signal * (1 - first));
    EXPECT_EQ(allocations_of([&] { step(); }), 0);
  }
}

TEST(Plan, NamesTheSumsOfSquares) {
  const auto step = capture([](const Tensor& x) { return nn::mse_loss(x, x * 2) + norm(x); });
  step(ones({3}));
  for (const char* name : {"mean_square", "sum_squares"}) EXPECT_NE(step.plan().find(name), std::string::npos) << name;
}

}  // namespace
}  // namespace ebb::test
