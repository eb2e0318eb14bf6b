#include <algorithm>
#include <cmath>
#include <ebb/optim/clip.hpp>
#include <ebb/tensor/capture.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/train/detail/checkpoints.hpp>
#include <ebb/train/detail/objective.hpp>
#include <ebb/train/detail/run_state.hpp>
#include <ebb/train/detail/stop_signals.hpp>
#include <numeric>

namespace ebb::train {

using namespace detail;

namespace {

bool uses_monitor(const FitOptions& options) {
  return options.patience || options.keep_best || options.plateau != nullptr;
}

const FitOptions& checked(const FitOptions& options, const datasets::Loader& loader) {
  check(options.epochs >= 0, "fit", "epochs cannot be negative, got ", options.epochs);
  check(options.accumulate >= 1, "fit", "accumulate must be 1 or more, got ", options.accumulate);
  check(options.clip_norm.value_or(1) > 0, "fit", "clip_norm must be positive");
  check(options.patience.value_or(1) >= 1, "fit", "patience must be 1 or more");
  check(options.min_delta >= 0 && options.save_every >= 0, "fit", "min_delta and save_every cannot be negative");
  check(!options.resume || !options.checkpoint.empty(), "fit", "resume needs the option checkpoint");
  check(loader.size() > 0, "fit", "there are too few samples for a batch");
  check_shard("fit", loader, options.world, false);
  if (options.validation) {
    check(options.validation->size() > 0, "fit", "the validation has no batch");
    check_shard("fit", *options.validation, options.world, true);
  }
  const bool has_results = options.validation || std::ranges::any_of(options.callbacks, [](const Callback& callback) {
                             return callback.on_validation != nullptr;
                           });
  check(has_results || options.monitor == "loss" || !uses_monitor(options), "fit",
        "patience, keep_best and plateau need a validation, or {.monitor = \"loss\"}");
  check(options.validation || options.metrics.empty(), "fit", "the metrics need a validation");
  return options;
}

/// The batches of one step, in the form that a captured step takes.
struct StepData {
  std::vector<Tensors> batches;
  std::vector<double> counts;
  int64_t samples = 0;
  int64_t taken = 0;  // with the batches that had nothing to count
};

class Run {
 public:
  Run(const Network& network, optim::Optimizer& optimizer, const datasets::Loader& loader, const FitOptions& options)
      : options_(checked(options, loader)),
        model_(network.module),
        optimizer_(optimizer),
        batches_(loader.size()),
        objective_("fit", network, {options.loss, options.count, options.metrics, options.autocast, options.world}),
        average_gradients_(options.world.join(model_)),
        place_(loader),
        weights_(model_, options.save_frozen),
        best_(weights_),
        monitor_(options),
        status_{log_.history, options.epochs, (batches_ - 1) / options.accumulate + 1,
                options.world.shard().rank == 0} {
    if (!options.checkpoint.empty()) checkpoints_.emplace(options, parts(), identity(loader));
  }

  History go() {
    if (checkpoints_) start_from(*checkpoints_);
    if (options_.handle_signals) signals_.emplace();
    // A model in training mode may have modules that its user keeps in evaluation mode.
    if (!model_.is_training()) model_.train();
    modes_.emplace(model_);
    try {
      notify(&Callback::on_start);
      while (!is_finished() && !should_stop()) {
        if (train_epoch()) close_epoch();
        if (!is_finished()) save_if_due();
      }
    } catch (...) {
      save_after_failure();
      throw;
    }
    end();
    return log_.history;
  }

 private:
  std::vector<CheckpointPart> parts() {
    std::vector<CheckpointPart> all{{"model", weights_}, {"optimizer", optimizer_}, {"loader", place_}, {"log", log_}};
    if (options_.schedule != nullptr) all.emplace_back("schedule", *options_.schedule);
    if (options_.epoch_schedule != nullptr) all.emplace_back("epoch_schedule", *options_.epoch_schedule);
    if (options_.plateau != nullptr) all.emplace_back("plateau", *options_.plateau);
    if (options_.keep_best) all.emplace_back("best", best_);
    all.insert(all.end(), options_.parts.begin(), options_.parts.end());
    return all;
  }

  Checkpoints::Metadata identity(const datasets::Loader& loader) const {
    // A checkpoint has its own rates, which would replace these unnoticed. An optimizer in use no longer has its first.
    const bool is_new = std::ranges::none_of(optimizer_.state_dict(),
                                             [](const auto& entry) { return entry.first.starts_with("state."); });
    std::string rates;
    for (size_t group = 0; group < optimizer_.group_count() && is_new; ++group)
      append_item(rates, {optimizer_.lr(group)});
    return {{"number of samples", std::to_string(loader.samples())},
            {"number of steps in an epoch", std::to_string(status_.steps_per_epoch)},
            {"number of batches in a step", std::to_string(options_.accumulate)},
            {"learning rate at the start", rates},
            {"choice of the best weights", options_.keep_best ? options_.monitor : "none"}};
  }

  void start_from(Checkpoints& checkpoints) {
    if (options_.resume) {
      if (checkpoints.exists()) checkpoints.resume();
      for (const Metrics& metrics : log_.history) monitor_.add(metrics);
      status_.step = std::ssize(log_.history) * status_.steps_per_epoch +
                     (place_.position() + options_.accumulate - 1) / options_.accumulate;
      const auto step = static_cast<double>(status_.step);
      check(options_.world.sum({status_.is_main ? step : 0})[0] == step, "fit",
            "the processes do not all see the same ", options_.checkpoint.string(), "; put it on a shared disk");
    }
    if (options_.epochs == 0 || !status_.is_main) return;
    if (!options_.resume) checkpoints.claim();
    checkpoints.prepare();
  }

  bool is_finished() const { return std::ssize(log_.history) >= options_.epochs || monitor_.is_out_of_patience(); }

  /// All processes get the same answer.
  bool should_stop() {
    if (checkpoints_) options_.world.barrier();  // callbacks may have drawn random numbers in one process alone
    const bool was_signalled = signals_ && StopSignals::were_raised();
    const std::vector<double> votes = options_.world.sum({status_.stop ? 1.0 : 0.0, was_signalled ? 1.0 : 0.0});
    is_interrupted_ = votes[1] > 0;
    return votes[0] > 0 || is_interrupted_;
  }

  /// Tells whether the epoch is to be closed.
  bool train_epoch() {
    datasets::Loader::Iterator next = place_.begin_pass();
    mark();
    while (place_.position() < batches_) {
      if (!model_.is_training()) modes_->restore();  // a callback has tried the model out
      take_step(fetch(next));
      notify(&Callback::on_step);
      if (should_stop()) return !is_interrupted_ && place_.position() == batches_;
      if (place_.position() < batches_) save_if_due();
    }
    return true;
  }

  /// All of a step's batches come first, so that a file that cannot be read finds the model between two steps.
  StepData fetch(datasets::Loader::Iterator& next) const {
    StepData data;
    for (; data.taken < std::min(options_.accumulate, batches_ - place_.position()); ++data.taken, ++next) {
      const Batch batch = *next;
      data.samples += samples_in(batch);
      const double count = objective_.count(batch);
      if (count == 0) continue;
      data.counts.push_back(count);
      Tensors& tensors = data.batches.emplace_back(Tensors{batch.inputs, batch.targets});
      tensors.insert(tensors.end(), batch.extras.begin(), batch.extras.end());
    }
    return data;
  }

  void take_step(const StepData& data) {
    // Where nothing has to be weighted, the step is the very one of a loop written by hand.
    Tensor counts;
    if (data.counts.size() > 1 || average_gradients_) {
      const Device device = optimizer_.parameters().at(0).device();
      counts = tensor(data.counts, {widest_float(device), device});
    }
    status_.lr = optimizer_.lr();
    const Tensors losses = options_.capture ? captured_learn_(data.batches, counts) : learn(data.batches, counts);
    is_sound_ = false;
    double loss_sum = 0;
    for (size_t i = 0; i < losses.size(); ++i) loss_sum += losses[i].item<double>() * data.counts[i];
    const std::vector<double> sums = options_.world.sum(
        {loss_sum, std::accumulate(data.counts.begin(), data.counts.end(), 0.0), static_cast<double>(data.samples)});
    if (!std::isfinite(sums[0])) fail_diverged(join({"the loss of step ", status_.step + 1, " is"}));

    log_.loss_sum += sums[0];
    log_.count += sums[1];
    place_.advance(data.taken);
    ++status_.step;
    status_.loss = sums[0] / sums[1];
    status_.epoch_loss = log_.loss_sum / log_.count;
    status_.samples = static_cast<int64_t>(sums[2]);
    is_sound_ = has_trained_ = true;
    mark();
    if (options_.schedule != nullptr) options_.schedule->step();
  }

  Tensors learn(const std::vector<Tensors>& batches, const Tensor& counts) {
    optimizer_.zero_grad();
    Tensors losses;
    for (const Tensors& tensors : batches) {
      const Tensor loss = objective_({tensors[0], tensors[1], {tensors.begin() + 2, tensors.end()}}).loss;
      (batches.size() == 1 ? loss : loss * (counts[std::ssize(losses)] / sum(counts))).backward();
      losses.push_back(loss.detach());
    }
    if (average_gradients_) average_gradients_(sum(counts));
    if (options_.clip_norm) optim::clip_grad_norm_(optimizer_.parameters(), *options_.clip_norm);
    is_sound_ = false;
    optimizer_.step();
    return losses;
  }

  void close_epoch() {
    Metrics metrics{{"loss", log_.loss_sum / log_.count}, {"lr", optimizer_.lr()}};
    if (options_.validation) {
      for (const auto& [name, value] : objective_.evaluate(*options_.validation)) metrics["val_" + name] = value;
      if (std::isnan(metrics["val_loss"])) fail_diverged("the validation's loss is");
    }
    for (const Callback& callback : options_.callbacks) {
      if (callback.on_validation) callback.on_validation(status_, metrics);
    }
    const double monitored = uses_monitor(options_) ? monitor_.value_in(metrics) : 0;
    if (monitor_.add(metrics) && options_.keep_best) best_.take();
    log_ = {std::move(log_.history)};
    log_.history.push_back(metrics);
    place_.end_pass();
    has_trained_ = true;
    mark();
    if (options_.epoch_schedule != nullptr) options_.epoch_schedule->step();
    if (options_.plateau != nullptr) options_.plateau->step(monitored);
    notify(&Callback::on_epoch);
  }

  void end() {
    should_stop();
    check_weights();
    const bool saves = checkpoints_ && status_.is_main && has_trained_ &&
                       (options_.save_at_end || is_interrupted_ || !is_finished() || checkpoints_->exists());
    if (saves) checkpoints_->save(is_finished());
    options_.world.barrier();  // mpirun would end the first process, while it saves, as soon as another has ended
    if (is_interrupted_) {
      throw Interrupted(
          join({"fit: interrupted after step ", status_.step,
                checkpoints_ && checkpoints_->exists() ? "; saved " + options_.checkpoint.string() : ""}));
    }
    best_.put_back();
    model_.eval();
    notify(&Callback::on_end);
  }

  void notify(std::function<void(Status&)> Callback::* event) {
    for (const Callback& callback : options_.callbacks) {
      if (callback.*event) (callback.*event)(status_);
    }
    mark();
  }

  /// Notes where a run that fails from here on will resume.
  void mark() {
    if (checkpoints_) random_state_ = get_rng_state();
  }

  void save_if_due() {
    if (checkpoints_ && status_.is_main && checkpoints_->is_due()) save_unfinished();
  }

  void save_unfinished() {
    check_weights();
    checkpoints_.value().save(false);
  }

  /// In whichever process failed: mpirun is about to end the others.
  void save_after_failure() noexcept try {
    if (!checkpoints_ || !is_sound_ || !has_trained_) return;
    set_rng_state(random_state_);
    save_unfinished();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the first failure is the one to report
  }

  void check_weights() {
    for (const Tensor& parameter : optimizer_.parameters()) {
      if (!all(isfinite(parameter.detach())).item<bool>()) fail_diverged("a weight is");
    }
  }

  [[noreturn]] void fail_diverged(const std::string& subject) {
    is_sound_ = false;
    fail("fit", subject,
         " not finite, so the model was not saved; lower the learning rate, or look for NaN in the data");
  }

  const FitOptions& options_;
  nn::Module& model_;
  optim::Optimizer& optimizer_;
  int64_t batches_;  // in an epoch
  Objective objective_;
  Team::AverageGradients average_gradients_;
  std::function<Tensors(const std::vector<Tensors>&, const Tensor&)> captured_learn_ =
      capture([this](const std::vector<Tensors>& batches, const Tensor& counts) { return learn(batches, counts); });

  RunLog log_;
  LoaderPlace place_;
  Weights weights_;
  SavedWeights best_;
  Monitor monitor_;
  Status status_;

  std::optional<Modes> modes_;
  std::optional<Checkpoints> checkpoints_;
  std::optional<StopSignals> signals_;
  Tensor random_state_;
  bool is_sound_ = true;      // the weights are those of a whole step, and worth keeping
  bool has_trained_ = false;  // in this call
  bool is_interrupted_ = false;
};

}  // namespace

History fit(const Network& network, optim::Optimizer& optimizer, const datasets::Loader& loader,
            const FitOptions& options) {
  return Run(network, optimizer, loader, options).go();
}

}  // namespace ebb::train
