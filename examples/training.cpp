#include "training.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <ebb/ml/metrics.hpp>
#include <iomanip>
#include <iostream>
#include <sstream>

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

using Metadata = std::map<std::string, std::string>;

/// All that must stay the same for a checkpoint to belong to a run.
Metadata identity_of(const Recipe& recipe, const datasets::Dataset& data, const TrainingSettings& settings) {
  std::ostringstream rate;
  rate << std::setprecision(15) << settings.lr;
  Metadata identity{{"--seed", std::to_string(settings.seed)},
                    {"--lr", rate.str()},
                    {"--batch-size", std::to_string(settings.batch_size * settings.shard.count)},
                    {"number of samples", std::to_string(data.size())}};
  // A schedule stretches over them.
  if (recipe.weight_decay && settings.epochs > 0) identity["--epochs"] = std::to_string(settings.epochs);
  for (const std::string& item : recipe.meaning) identity["kind of data"] += item + '\n';
  return identity;
}

class Run {
 public:
  Run(const Network& network, const Recipe& recipe, const datasets::Dataset& data, const TrainingSettings& settings)
      : network_(network),
        settings_(settings),
        after_backward_(recipe.after_backward),
        drops_last_(recipe.drops_lone_sample && settings.shard.count == 1 && data.size() % settings.batch_size == 1),
        samples_(data.size() - (drops_last_ ? 1 : 0)),
        loader_(data, {.batch_size = settings.batch_size,
                       .shuffle = true,
                       .drop_last = drops_last_,
                       .device = settings.device,
                       .num_workers = settings.workers,
                       .seed = settings.shard.count > 1 ? std::optional(settings.seed) : std::nullopt,
                       .shard = settings.shard}),
        optimizer_(network.module.parameters(), {.lr = settings.lr, .weight_decay = recipe.weight_decay.value_or(0)}),
        identity_(identity_of(recipe, data, settings)) {
    if (samples_ == 0) throw Error("there are too few samples to train on");
    if (!recipe.weight_decay) return;
    schedule_.emplace(optimizer_, settings.lr, std::max<int64_t>(settings.epochs * loader_.size(), 1));
    parts_.emplace_back("schedule", *schedule_);
  }

  History go(const std::optional<datasets::Dataset>& validation) {
    if (settings_.resumes) resume();
    if (settings_.epochs == 0) return log_.history;
    if (!settings_.resumes && leads()) replace_finished_checkpoint();
    const StopRequests requests;
    while (loader_.epoch() < settings_.epochs) {
      train_epoch();
      close_epoch(validation);
    }
    if (has_checkpoint_ || settings_.keeps_last_checkpoint || stop_was_asked != 0) save(true);
    if (stop_was_asked != 0) stop();
    return log_.history;
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool leads() const { return settings_.shard.rank == 0; }

  Metadata stored_metadata() const {
    Metadata stored = load_safetensors_metadata(settings_.checkpoint);
    if (!stored.contains("finished")) throw Error(settings_.checkpoint + " is not a checkpoint; name another file");
    return stored;
  }

  void resume() {
    const std::string& path = settings_.checkpoint;
    if (!std::filesystem::exists(path)) {
      std::cout << "there is no " << path << " yet, so this run starts anew\n";
      return;
    }
    Metadata stored = stored_metadata();
    const auto other =
        std::ranges::find_if(identity_, [&](const auto& own) { return stored[own.first] != own.second; });
    if (other != identity_.end()) {
      const std::string& name = other->first;
      throw Error(path + " is of a run with another " + name + (name.starts_with("--") ? ": " + stored[name] : ""));
    }
    load_checkpoint(path, parts_);
    has_checkpoint_ = true;
    std::cout << "resumed after " << loader_.epoch() << " epochs and " << loader_.position() << " batches\n";
  }

  /// At once, or this run could be killed and then resume as the old one.
  void replace_finished_checkpoint() {
    if (!std::filesystem::exists(settings_.checkpoint)) return;
    if (stored_metadata()["finished"] != "yes")
      throw Error(settings_.checkpoint + " holds an unfinished run; go on with --resume, or delete it");
    save(false);
  }

  Tensor learn(const Tensor& inputs, const Tensor& targets) {
    optimizer_.zero_grad();
    Tensor loss = loss_of(network_.forward(inputs), targets);
    loss.backward();
    if (after_backward_) after_backward_(inputs.size(0));
    optimizer_.step();
    return loss;
  }

  void train_epoch() {
    network_.module.train();
    Progress progress("epoch " + std::to_string(loader_.epoch() + 1) + "/" + std::to_string(settings_.epochs), samples_,
                      static_cast<int64_t>(log_.samples), log_.loss_sum);
    for (const auto& [inputs, targets] : loader_) {
      const auto loss = finite(step_(inputs, targets)).item<double>();
      if (schedule_) schedule_->step();
      const bool is_last = loader_.position() == loader_.size();
      const double count = is_last ? static_cast<double>(samples_) - log_.samples
                                   : static_cast<double>(inputs.size(0) * settings_.shard.count);
      log_.loss_sum += loss * count;
      log_.samples += count;
      progress.advance(static_cast<int64_t>(count), loss);
      const bool stops = stop_was_asked != 0 && leads();  // the others go on until mpirun ends them
      if (stops || std::chrono::duration<double>(Clock::now() - last_save_).count() >= settings_.save_every)
        save(false);
      if (stops) stop();
    }
  }

  void close_epoch(const std::optional<datasets::Dataset>& validation) {
    History& history = log_.history;
    history.loss.push_back(std::exchange(log_.loss_sum, 0) / std::exchange(log_.samples, 0));
    history.validation_loss.push_back(NAN);
    history.validation_accuracy.push_back(NAN);
    if (!validation || validation->size() == 0 || !leads()) return;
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
    if (!leads()) return;
    for (const Tensor& parameter : network_.module.parameters()) finite(parameter);
    Metadata metadata = identity_;
    metadata["finished"] = is_finished ? "yes" : "no";
    save_checkpoint(settings_.checkpoint, parts_, {metadata});
    has_checkpoint_ = true;
    last_save_ = Clock::now();
  }

  [[noreturn]] void stop() const { throw Interrupted("saved " + settings_.checkpoint + "; add --resume to go on"); }

  const Network& network_;
  const TrainingSettings& settings_;
  std::function<void(int64_t)> after_backward_;
  bool drops_last_;
  int64_t samples_;
  datasets::Loader loader_;
  optim::AdamW optimizer_;
  Metadata identity_;
  std::optional<optim::OneCycleLR> schedule_;
  Log log_;
  std::vector<CheckpointPart> parts_{
      {"model", network_.module}, {"optimizer", optimizer_}, {"loader", loader_}, {"log", log_}};
  std::function<Tensor(const Tensor&, const Tensor&)> step_ =
      capture([this](const Tensor& inputs, const Tensor& targets) { return learn(inputs, targets); });
  bool has_checkpoint_ = false;
  Clock::time_point last_save_ = Clock::now();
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
  std::cerr << (was_interrupted ? "\ninterrupted: " : "error: ") << error.what() << '\n';
  return was_interrupted ? 128 + SIGINT : 1;
}

Tensor finite(const Tensor& values) {
  if (std::isfinite(sum(values.detach()).item<double>())) return values;
  throw Error("the model's outputs are not finite, so nothing was saved; train with a smaller --lr");
}

std::string percent(double share) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(2) << 100 * share << '%';
  return text.str();
}

}  // namespace examples
