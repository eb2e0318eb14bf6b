// Random programs, run eagerly and captured, must give the same bits. They are full of views, aliases and writes in
// place, they train and throw, and their shapes, numbers, positions and branches change at random calls.

#include <cstring>
#include <ebb/ebb.hpp>
#include <thread>

#include "support/expect.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

/// The C++ values that a program reads.
struct Knobs {
  void turn_one(Dice& dice) {
    switch (dice.between(0, 7)) {
      case 0: rows = dice.between(2, 4); break;
      case 1: position = dice.between(0, 1); break;
      case 2: takes_branch = !takes_branch; break;
      case 3: repeats = dice.between(0, 2); break;
      case 4: model = 1 - model; break;
      case 5: label = label == 1 ? 99 : 1; break;
      case 6: throws_at = throws_at < 0 ? dice.between(0, 20) : -1; break;
      default: number = static_cast<double>(dice.between(-8, 8)) / 7; break;
    }
  }

  int64_t rows = 3, position = 0, repeats = 1, model = 0, label = 1, throws_at = -1;
  double number = 0.3;
  bool takes_branch = false;
};

/// A program with all its state. It keeps a copy of each thing that it could show its caller.
class World {
 public:
  explicit World(uint32_t seed) : seed_(seed) {}

  Tensor draw(int64_t rows) const { return randn({rows, width_}, {dtype_}); }

  Tensors step(const Tensor& x, const Tensor& y, int64_t call) {
    Dice dice(seed_);
    values_ = {x, y, state_.slice(0, 0, knobs.rows), x * 1};
    for (int64_t statement = 0; statement < 20; ++statement) {
      if (statement == knobs.throws_at) throw std::range_error("midway");
      const Tensor a = pick(dice);
      const Tensor b = any_view(dice);
      // Most programs stay in one piece, as most steps do.
      const int64_t choice = dice.between(0, seed_ % 3 == 0 ? 29 : 21);
      if (choice < 14) {
        compute(choice, a, b);
      } else {
        choice < 22 ? use_state(choice, a, b, call) : use_host(choice, a);
      }
    }
    Tensors results{values_.back(), any_view(dice), pick(dice)};
    values_.clear();
    return results;
  }

  void note(const Tensor& tensor) { seen.push_back(tensor.defined() ? tensor.detach().clone() : zeros({0})); }

  void note_state() {
    for (const Tensor& tensor : {state_, cache_, carried_, from_blob(host_.data(), {2}), get_rng_state()}) note(tensor);
    for (const Tensor& tensor : kept_) note(tensor);
    kept_.clear();
    values_.clear();
    for (const nn::Linear& model : models_) {
      note(model.weight);
      note(model.weight.grad());
    }
  }

  void change_between_calls() {
    const NoGrad no_grad;
    models_[0].weight *= 0.9;
    state_.copy_(draw(4));
  }

  Knobs knobs;
  Tensors seen;

 private:
  Tensor pick(Dice& dice) const {
    const auto count = std::ssize(values_);
    return values_[dice.between(dice.coin() ? count - 2 : 0, count - 1)];
  }

  /// It broadcasts to [rows, width].
  Tensor any_view(Dice& dice) const {
    const Tensor base = pick(dice);
    const std::array views{base, base, base[knobs.position], base.slice(1, 0, 1), base[-1][knobs.position]};
    return views[dice.between(0, std::ssize(views) - 1)];
  }

  void compute(int64_t choice, const Tensor& a, const Tensor& b) {
    const double number = knobs.number;
    switch (choice) {
      case 0: return values_.push_back(tanh(a * b));
      case 1: return values_.push_back(a * number + b);
      case 2: return values_.push_back(where(a < number, a, b));
      case 3: return values_.push_back(knobs.takes_branch ? relu(a) : sigmoid(a));
      case 4: return values_.push_back(a.clone());
      case 5: return values_.push_back(b.clone().expand(a.shape()) - a);
      case 6: return values_.push_back(nn::layer_norm(a, width_, {}, {}, {.eps = 1e-3 + number * number}));
      case 7: return values_.push_back(addmm(b, a, cache_.slice(0, 0, width_), {.alpha = number}) / width_);
      case 8: return values_.push_back((a.to(DType::bf16) + number).to(dtype_) + (a > 0).to(DType::i32) * knobs.rows);
      case 9: return values_.push_back(nn::dropout(a) + full_like(a, number));
      case 10: a += b; return;
      case 11: b *= number; return;
      case 12: a.copy_(tanh(b)); return;
      default: a[knobs.position] = number;
    }
  }

  void use_state(int64_t choice, const Tensor& a, const Tensor& b, int64_t call) {
    const nn::Linear& model = models_[knobs.model];
    switch (choice) {
      case 14: {
        const NoGrad no_grad;
        const Autocast autocast({.enabled = seed_ % 4 == 1});
        Tensor h = a;
        for (int64_t i = 0; i < knobs.repeats; ++i) h = tanh(model(h));
        return values_.push_back(h.to(dtype_));
      }
      case 15: return nn::mse_loss(tanh(model(a.clone())), b.expand(a.shape()).clone()).backward();
      case 16:
        if (call % 2 == 0 && knobs.takes_branch) return;
        optimizer_.step();
        optimizer_.zero_grad();
        return schedule_.step();
      case 17: cache_[call % cache_.size(0)] = tanh(a[0]); return;
      case 18: return values_.push_back(a + cache_[call % 3] * std::sin(static_cast<double>(call)));
      case 19: carried_ = tanh(carried_ + a[0]); return;
      case 20: {
        const Tensor changing = a * 2;
        kept_.push_back(changing.clone());
        return values_.push_back(knobs.takes_branch ? changing * b : (changing += b) * 3);
      }
      default: try { nn::cross_entropy(model(a.clone()), tensor(std::vector(knobs.rows, knobs.label))).backward();
        } catch (const Error&) {
          state_ *= 0.5;
        }
    }
  }

  void use_host(int64_t choice, const Tensor& a) {
    const Tensor blob = from_blob(host_.data(), {2});
    switch (choice) {
      case 22: return values_.push_back(sum(a).item<double>() > 0 ? a * 0.5 : -a);
      case 23: return values_.push_back(a * tensor(knobs.number, {dtype_}));
      case 24:
        values_.push_back(a + blob[0]);
        host_[0] = std::sin(host_[0] + 1);
        return;
      case 25: blob[1] = mean(a); return values_.push_back(a - host_[1]);
      case 26: return values_.push_back(index_select(a, 0, argmax(a, 1) * 0 + knobs.label));  // which may throw
      case 27: return values_.push_back(a + sum(masked_select(a, a > 0)));
      case 28: return std::thread([&] { a.copy_(tanh(a + state_[0])); }).join();
      default: values_.push_back(a.clone()), values_.back().contiguous().data_ptr();
    }
  }

  nn::Linear new_model() const {
    nn::Linear model(width_, width_);
    model.to(dtype_);
    return model;
  }

  uint32_t seed_;
  int64_t width_ = seed_ % 5 == 0 ? 48 : 2 + seed_ % 17;
  DType dtype_ = seed_ % 2 == 0 ? DType::f64 : DType::f32;
  Tensor state_ = draw(4);
  Tensor cache_ = draw(48);
  Tensor carried_ = draw(1)[0];
  std::array<float, 2> host_{};
  std::array<nn::Linear, 2> models_{new_model(), new_model()};
  optim::Adam optimizer_{{models_[0].weight, models_[0].bias, models_[1].weight}, {.lr = 0.1}};
  optim::StepLR schedule_{optimizer_, 1, {.gamma = 0.9}};
  Tensors values_, kept_;
};

Tensors outcome_of(uint32_t seed, CaptureStats* stats) {
  manual_seed(seed);
  World world(seed);
  const auto f = std::bind_front(&World::step, &world);
  const auto captured = capture(f);
  Dice dice(seed + 1000);
  Tensors earlier;
  for (int64_t call = 0; call < 14; ++call) {
    if (dice.between(0, 2) == 0) world.knobs.turn_one(dice);
    if (dice.between(0, 5) == 0) world.change_between_calls();
    const int64_t rows = world.knobs.rows;
    const Tensor batch = world.draw(rows + 1);
    const Tensor x = batch.slice(0, 1);
    const Tensor y = dice.between(0, 7) == 0 ? batch.slice(0, 0, rows) : world.draw(rows);
    Tensors results;
    try {
      results = stats != nullptr ? captured(x, y, call) : f(x, y, call);
    } catch (const std::exception& error) {
      world.note(tensor(static_cast<int64_t>(std::strlen(error.what()))));
    }
    for (const Tensors& tensors : {results, earlier, Tensors{batch, y}}) {
      for (const Tensor& tensor : tensors) world.note(tensor);
    }
    world.note_state();
    earlier = results;
  }
  if (stats != nullptr) {
    stats->replays += captured.stats().replays;
    stats->eager_calls += captured.stats().eager_calls;
  }
  return world.seen;
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  const Tensor x = a.contiguous();
  const Tensor y = b.contiguous();
  return a.dtype() == b.dtype() && a.shape() == b.shape() && a.strides() == b.strides() &&
         std::memcmp(x.data_ptr(), y.data_ptr(), static_cast<size_t>(x.numel() * element_size(x.dtype()))) == 0;
}

TEST(RandomPrograms, GiveTheSameBitsCaptured) {
  constexpr uint32_t kPrograms = 150;
  CaptureStats stats;
  for (uint32_t seed = 0; seed < kPrograms; ++seed) {
    const Tensors expected = outcome_of(seed, nullptr);
    const Tensors actual = outcome_of(seed, &stats);
    ASSERT_EQ(actual.size(), expected.size()) << "seed " << seed;
    for (size_t i = 0; i < actual.size(); ++i)
      ASSERT_TRUE(have_same_bits(actual[i], expected[i])) << "seed " << seed << ": " << actual[i] << expected[i];
  }
  // Or this would test little.
  EXPECT_GT(stats.replays, 4 * kPrograms);
  EXPECT_GT(stats.eager_calls, kPrograms / 2);
}

}  // namespace
}  // namespace ebb::test
