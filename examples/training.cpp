#include "training.hpp"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <ebb/ml/metrics.hpp>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "checkpoints.hpp"
#include "progress.hpp"

namespace examples {

namespace {

volatile std::sig_atomic_t stop_was_asked = 0;

/// For its scope, Ctrl-C and SIGTERM only ask for a stop. A second one ends the program at once.
class StopRequests {
 public:
  StopRequests() {
    handle_with([](int) {
      stop_was_asked = 1;
      handle_with(SIG_DFL);
    });
  }
  ~StopRequests() { handle_with(SIG_DFL); }
  StopRequests(const StopRequests&) = delete;
  StopRequests& operator=(const StopRequests&) = delete;

 private:
  static void handle_with(void (*handler)(int)) {
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, handler);
  }
};

Tensor loss_of(const Tensor& outputs, const Tensor& targets) {
  return is_floating_point(targets.dtype()) ? nn::mse_loss(outputs, targets) : nn::cross_entropy(outputs, targets);
}

/// The losses so far, as a part of a checkpoint.
struct Log {
  History history;
  double loss_sum = 0;  // of the epoch under way
  double samples = 0;

  StateDict state_dict() const {
    return {{"history",
             stack({tensor(history.loss), tensor(history.validation_loss), tensor(history.validation_accuracy)})},
            {"sums", tensor({loss_sum, samples})}};
  }
  static StateProblems check_state_dict(const StateDict& state) {
    const bool fits = state.contains("history") && state.at("history").dim() == 2 && state.at("history").size(0) == 3 &&
                      state.contains("sums") && state.at("sums").shape() == Shape{2};
    return fits ? StateProblems() : StateProblems{"history is missing or misshapen"};
  }
  void load_state_dict(const StateDict& state) {
    const auto row = [&](int64_t index) { return state.at("history")[index].to_vector<double>(); };
    *this = {{row(0), row(1), row(2)}, state.at("sums")[0].item<double>(), state.at("sums")[1].item<double>()};
  }
};

/// Batch norm cannot train on one sample, which a short last batch may leave to a process.
int64_t samples_to_drop(const Recipe& recipe, int64_t samples, int64_t batch_size) {
  const int64_t processes = recipe.team.shard.count;
  const int64_t rest = samples % (batch_size * processes);
  return recipe.drops_lone_sample && rest < 2 * processes ? rest : 0;
}

class Run {
 public:
  Run(const Network& network, const Recipe& recipe, const datasets::Dataset& data, const TrainingSettings& settings)
      : network_(network),
        settings_(settings),
        team_(recipe.team),
        samples_(data.size() - samples_to_drop(recipe, data.size(), settings.batch_size)),
        loader_(data, {.batch_size = settings.batch_size,
                       .shuffle = true,
                       .drop_last = samples_ < data.size(),
                       .device = settings.device,
                       .num_workers = settings.workers,
                       .seed = settings.seed,
                       .shard = team_.shard}),
        optimizer_(network.module.parameters(), {.lr = settings.lr, .weight_decay = recipe.weight_decay.value_or(0)}),
        checkpoints_(recipe, data.size(), loader_.size(), settings,
                     {{"model", network.module}, {"optimizer", optimizer_}, {"loader", loader_}, {"log", log_}}) {
    if (samples_ == 0) throw Error("there are too few samples to train on");
    if (!recipe.weight_decay) return;
    schedule_.emplace(optimizer_, settings.lr, std::max<int64_t>(settings.epochs * loader_.size(), 1));
    checkpoints_.add({"schedule", *schedule_});
  }

  History go(const std::optional<datasets::Dataset>& validation) {
    if (settings_.resumes) resume();
    if (settings_.epochs == 0) return log_.history;
    if (!settings_.resumes && team_.leads()) checkpoints_.replace_finished();
    const StopRequests requests;
    while (loader_.epoch() < settings_.epochs) {
      train_epoch();
      close_epoch(validation);
    }
    const bool stops = team_.sum({static_cast<double>(stop_was_asked)})[0] > 0;
    if (checkpoints_.has_one() || settings_.keeps_last_checkpoint || stops) save(true);
    if (stops) stop();
    return log_.history;
  }

 private:
  void resume() {
    checkpoints_.resume();
    const std::vector<double> own{static_cast<double>(loader_.epoch()), static_cast<double>(loader_.position())};
    if (team_.sum(team_.leads() ? own : std::vector<double>(2)) != own)
      throw Error("the processes do not all see the same " + settings_.checkpoint + "; put it on a shared disk");
    if (checkpoints_.has_one())
      std::cout << "resumed after " << loader_.epoch() << " epochs and " << loader_.position() << " batches\n";
  }

  Tensor learn(const Tensor& inputs, const Tensor& targets) {
    optimizer_.zero_grad();
    Tensor loss = loss_of(network_.forward(inputs), targets);
    loss.backward();
    team_.average_gradients(inputs.size(0));
    optimizer_.step();
    return loss;
  }

  void train_epoch() {
    network_.module.train();
    Progress progress("epoch " + std::to_string(loader_.epoch() + 1) + "/" + std::to_string(settings_.epochs), samples_,
                      static_cast<int64_t>(log_.samples), log_.loss_sum);
    for (const auto& [inputs, targets] : loader_) {
      const auto own = static_cast<double>(inputs.size(0));
      const auto loss = finite(step_(inputs, targets), "losses").item<double>();
      if (schedule_) schedule_->step();
      const std::vector<double> sums = team_.sum({loss * own, own, static_cast<double>(stop_was_asked)});
      log_.loss_sum += sums[0];
      log_.samples += sums[1];
      progress.advance(static_cast<int64_t>(sums[1]), sums[0] / sums[1]);
      const bool stops = sums[2] > 0;
      if (stops || checkpoints_.is_due()) save(false);
      if (stops) stop();
    }
  }

  void close_epoch(const std::optional<datasets::Dataset>& validation) {
    History& history = log_.history;
    history.loss.push_back(std::exchange(log_.loss_sum, 0) / std::exchange(log_.samples, 0));
    history.validation_loss.push_back(NAN);
    history.validation_accuracy.push_back(NAN);
    if (!validation || validation->size() == 0 || !team_.leads()) return;
    const Evaluation result = evaluate(network_, *validation, settings_);
    history.validation_loss.back() = result.loss();
    std::cout << "  validation loss " << std::fixed << std::setprecision(4) << result.loss();
    if (!is_floating_point(result.targets.dtype())) {
      history.validation_accuracy.back() = result.accuracy();
      std::cout << "  accuracy " << percent(result.accuracy());
    }
    std::cout << '\n';
  }

  void save(bool is_finished) {
    if (!team_.leads()) return;
    for (const Tensor& parameter : network_.module.parameters()) finite(parameter, "weights");
    checkpoints_.save(is_finished);
  }

  [[noreturn]] void stop() const {
    team_.sum({0});  // mpirun would end the first process, while it saves, as soon as another has ended
    throw Interrupted(team_.leads() ? "saved " + settings_.checkpoint + "; add --resume to go on" : "");
  }

  const Network& network_;
  const TrainingSettings& settings_;
  const Team& team_;
  int64_t samples_;
  datasets::Loader loader_;
  optim::AdamW optimizer_;
  std::optional<optim::OneCycleLR> schedule_;
  Log log_;
  Checkpoints checkpoints_;
  std::function<Tensor(const Tensor&, const Tensor&)> step_ =
      capture([this](const Tensor& inputs, const Tensor& targets) { return learn(inputs, targets); });
};

}  // namespace

double Evaluation::loss() const { return loss_of(outputs, targets).item<double>(); }
double Evaluation::accuracy() const { return ml::accuracy_score(targets, argmax(outputs, 1)); }

Evaluation evaluate(const Network& network, const datasets::Dataset& data, const TrainingSettings& settings) {
  const NoGrad no_grad;
  network.module.eval();
  const auto forward = capture(network.forward);
  Tensors outputs;
  Tensors targets;
  for (const auto& [x, y] : datasets::Loader(
           data, {.batch_size = settings.batch_size, .device = settings.device, .num_workers = settings.workers})) {
    outputs.push_back(finite(forward(x)).to(Device::cpu));
    targets.push_back(y.to(Device::cpu));
  }
  return {cat(outputs), cat(targets)};
}

History train(const Network& network, const Recipe& recipe, const datasets::Dataset& data,
              const std::optional<datasets::Dataset>& validation, const TrainingSettings& settings) {
  std::cout << "device: " << settings.device << '\n';
  return Run(network, recipe, data, settings).go(validation);
}

int exit_status_for(const std::exception& error) {
  const bool was_interrupted = dynamic_cast<const Interrupted*>(&error) != nullptr;
  const std::string message = error.what();
  // In one piece, since several processes may print at once.
  if (!message.empty()) std::cerr << (was_interrupted ? "\ninterrupted: " : "error: ") + message + '\n';
  return was_interrupted ? 128 + SIGINT : 1;
}

Tensor finite(const Tensor& values, const std::string& what) {
  if (std::isfinite(sum(values.detach()).item<double>())) return values;
  throw Error("the model's " + what + " are not finite, so it was not saved; train with a smaller --lr");
}

std::string percent(double share) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(2) << 100 * share << '%';
  return text.str();
}

}  // namespace examples
