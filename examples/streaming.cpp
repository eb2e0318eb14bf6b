// A GRU as an audio effect. Its callback makes no allocation and takes no lock.

#include <algorithm>
#include <chrono>
#include <ebb/ebb.hpp>
#include <iostream>

using namespace ebb;

namespace {

constexpr int64_t kFrames = 64;
constexpr int64_t kHidden = 32;

struct Effect : nn::Module {
  nn::GRU& gru = add("gru", nn::GRU(1, kHidden));
  nn::Linear& head = add("head", nn::Linear(kHidden, 1));
};

class Processor {
 public:
  /// The first two calls record and take memory, so they must not be the audio thread's.
  explicit Processor(const Effect& effect) : effect_(effect) {
    for (int i = 0; i < 2; ++i) step_();
    state_.fill_(0);
  }

  void process(const float* input, float* output) {
    std::copy_n(input, kFrames, frames_.begin());
    step_();
    std::ranges::copy(frames_, output);
  }

 private:
  void advance() const {
    const NoGrad no_grad;
    const auto [states, last] = effect_.gru(block_, state_);
    block_.copy_(effect_.head(states));
    state_.copy_(last);
  }

  const Effect& effect_;
  std::array<float, kFrames> frames_{};
  Tensor block_ = from_blob(frames_.data(), {kFrames, 1, 1});
  Tensor state_ = zeros({1, 1, kHidden});
  std::function<void()> step_ = capture([this] { advance(); }, {.thread_safe = false});
};

}  // namespace

int main() try {
  constexpr int64_t kBlocks = 200;
  set_num_threads(1);
  const Effect effect;  // a real one would load_state_dict() here
  Processor processor(effect);

  const Tensor signal = sin(arange(kBlocks * kFrames) / 20);
  const Tensor heard = empty_like(signal);
  const float* input = signal.data<float>().data();
  float* output = heard.data<float>().data();
  const auto start = std::chrono::steady_clock::now();
  for (int64_t frame = 0; frame < signal.numel(); frame += kFrames) processor.process(input + frame, output + frame);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  const Tensor whole = effect.head(effect.gru(signal.reshape({-1, 1, 1})).output).flatten();
  std::cout << time.count() / kBlocks << " µs for a block of " << kFrames << " frames\n"
            << "agrees with one pass: " << std::boolalpha << allclose(heard, whole, {.atol = 1e-5}) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
