// A policy learns to balance a pole on a cart, by proximal policy optimization (Schulman et al., 2017).

#include <ebb/ebb.hpp>
#include <iostream>

using namespace ebb;
using distributions::Categorical;

namespace {

constexpr int64_t kCarts = 32;
constexpr int64_t kSteps = 64;  // of one rollout
constexpr int64_t kGoal = 500;

/// Many carts at once, with the physics of Barto, Sutton and Anderson (1983).
struct Carts {
  /// A row has the position, the speed, the pole's angle and its spin.
  static Tensor upright() { return 0.1 * rand({kCarts, 4}) - 0.05; }

  /// Pushes each left (0) or right (1) for 20 ms. Tells which have fallen or left the track, and stands those up again.
  Tensor push(const Tensor& actions) {
    constexpr double kMass = 1.1, kPoleMass = 0.1, kHalfLength = 0.5;
    const Tensor angle = state.select(1, 2);
    const Tensor spin = state.select(1, 3);
    const Tensor pull = (20 * actions - 10 + kPoleMass * kHalfLength * spin * spin * sin(angle)) / kMass;
    const Tensor turning =
        (9.8 * sin(angle) - cos(angle) * pull) / (kHalfLength * (4.0 / 3 - kPoleMass * pow(cos(angle), 2) / kMass));
    const Tensor acceleration = pull - kPoleMass * kHalfLength * turning * cos(angle) / kMass;
    state += 0.02 * stack({state.select(1, 1), acceleration, spin, turning}, 1);
    Tensor has_failed = (abs(state.select(1, 0)) > 2.4) | (abs(angle) > 0.2094);
    state[has_failed] = upright()[has_failed];
    return has_failed;
  }

  Tensor state = upright();
};

struct Agent : nn::Module {
  static nn::Sequential network(int64_t outputs) {
    return nn::Sequential{nn::Linear(4, 64), nn::Tanh(), nn::Linear(64, 64), nn::Tanh(), nn::Linear(64, outputs)};
  }
  Categorical policy(const Tensor& states) const {
    return Categorical({.logits = actor(states), .validate_args = false});
  }
  Tensor value(const Tensor& states) const { return critic(states).squeeze(-1); }

  nn::Sequential& actor = add("actor", network(2));
  nn::Sequential& critic = add("critic", network(1));
};

/// What happened in some steps. A failure costs 1, and nothing else is rewarded.
struct Rollout {
  Rollout(const Agent& agent, Carts& carts) {
    constexpr double kDiscount = 0.98, kSmoothing = 0.95;
    const NoGrad no_grad;
    const Tensor failures = empty({kSteps, kCarts});
    for (int64_t t = 0; t < kSteps; ++t) {
      states[t] = carts.state;
      actions[t] = agent.policy(carts.state).sample();
      failures[t] = carts.push(actions[t]);
    }
    log_probs = agent.policy(states).log_prob(actions);
    const Tensor values = agent.value(cat({states, carts.state.unsqueeze(0)}));
    const Tensor carried = kDiscount * (1 - failures);
    advantages = carried * values.slice(0, 1) - failures - values.slice(0, 0, -1);
    for (int64_t t = kSteps - 2; t >= 0; --t) advantages[t] += kSmoothing * carried[t] * advantages[t + 1];
    returns = advantages + values.slice(0, 0, -1);
    advantages = (advantages - mean(advantages)) / (ebb::std(advantages) + 1e-8);
  }

  Tensor states = empty({kSteps, kCarts, 4});
  Tensor actions = empty({kSteps, kCarts}, {DType::i64});
  Tensor log_probs, advantages, returns;
};

/// The mean number of steps for which new carts stay up, with the likeliest push each time.
double evaluate(const Agent& agent) {
  const NoGrad no_grad;
  Carts carts;
  const Tensor lives = full({kCarts}, kGoal, {DType::f32});
  for (int64_t t = 0; t < kGoal; ++t) lives[carts.push(argmax(agent.actor(carts.state), 1)) & (lives == kGoal)] = t;
  return mean(lives).item<double>();
}

}  // namespace

int main() {
  manual_seed(1);
  const Agent agent;
  optim::Adam optimizer(agent.parameters(), {.lr = 1e-3});
  const auto learn = capture([&](const Rollout& past, const Tensor& steps) {
    const Categorical policy = agent.policy(past.states[steps]);
    const Tensor ratios = exp(policy.log_prob(past.actions[steps]) - past.log_probs[steps]);
    const Tensor gains = minimum(ratios * past.advantages[steps], clamp(ratios, 0.8, 1.2) * past.advantages[steps]);
    const Tensor misjudgement = nn::smooth_l1_loss(agent.value(past.states[steps]), past.returns[steps]);
    optimizer.zero_grad();
    (misjudgement - mean(gains + 0.01 * policy.entropy())).backward();
    optimizer.step();
  });

  Carts carts;
  for (int round = 1; round <= 200; ++round) {
    const Rollout rollout(agent, carts);
    for (int pass = 0; pass < 4; ++pass) {
      for (const Tensor& steps : chunk(randperm(kSteps), 8)) learn(rollout, steps);
    }
    if (round % 5 != 0) continue;
    const double life = evaluate(agent);
    std::cout << round * kSteps * kCarts << " pushes: the poles stay up for " << life << " of " << kGoal << " steps\n";
    if (life == kGoal) return 0;
  }
  return 1;
}
