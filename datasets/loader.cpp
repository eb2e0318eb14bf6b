#include <ebb/datasets/detail/loader_pass.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/ops/state_check.hpp>
#include <ebb/tensor/sorting.hpp>

namespace ebb::datasets {

using namespace detail;

Batch Loader::Iterator::operator*() const { return pass_->batch(); }
bool Loader::Iterator::operator==(std::default_sentinel_t /*end*/) const { return pass_->is_over(); }

Loader::Iterator& Loader::Iterator::operator++() {
  pass_->advance();
  return *this;
}

Loader::Loader(const Dataset& dataset, const LoaderOptions& options)
    : source_(std::make_shared<BatchSource>(dataset, options)), progress_(std::make_shared<LoaderProgress>()) {}

int64_t Loader::size() const { return source_->batches(); }
int64_t Loader::samples() const { return source_->samples(); }
const LoaderOptions& Loader::options() const { return source_->options(); }

Loader::Iterator Loader::begin() const {
  refuse_while_frozen("Loader", "take the batch outside, and pass it as arguments");
  std::unique_lock lock(progress_->mutex);
  if (!std::exchange(progress_->resumes, false)) {
    progress_->end_pass();
    progress_->plan = std::make_shared<PassPlan>(source_->draw_plan(progress_->epoch));
  }
  const auto pass = std::make_shared<LoaderPass>(source_, progress_);
  lock.unlock();
  pass->report_and_end_if_over();
  return Iterator(pass);
}

int64_t Loader::epoch() const {
  const std::scoped_lock lock(progress_->mutex);
  return progress_->epoch + (progress_->was_left ? 1 : 0);
}

void Loader::end_pass() const {
  const std::scoped_lock lock(progress_->mutex);
  progress_->end_pass();
}

int64_t Loader::position() const {
  const std::scoped_lock lock(progress_->mutex);
  return progress_->position;
}

StateDict Loader::state_dict() const {
  const std::scoped_lock lock(progress_->mutex);
  StateDict state{{"epoch", tensor(progress_->epoch)},
                  {"samples", tensor(source_->samples())},
                  {"batch_size", tensor(source_->whole_batch_size())}};
  if (const auto& plan = progress_->plan) {
    state.insert(
        {{"position", tensor(progress_->position)}, {"seed", tensor(plan->seed)}, {"batches", tensor(size())}});
    if (plan->order.defined()) state["order"] = plan->order.clone();
  }
  return state;
}

StateProblems Loader::check_state_dict(const StateDict& state) const {
  StateCheck checker(state);
  const int64_t samples = source_->samples();
  checker.expect_number("epoch");
  // Between passes these two are free to change.
  const bool is_under_way = checker.has("position");
  for (const auto& [name, own] : {std::pair("samples", samples), {"batch_size", source_->whole_batch_size()}}) {
    const auto value = static_cast<double>(own);
    checker.expect_number(name, is_under_way ? value : 0, is_under_way ? value : 0x1p63);
  }
  if (is_under_way) {
    // With other shards, or another drop_last, a pass may end elsewhere.
    if (checker.has("batches"))
      checker.expect_number("batches", static_cast<double>(size()), static_cast<double>(size()));
    checker.expect_number("position", 0, static_cast<double>(size()));
    checker.expect("seed", {});
    if (source_->options().shuffle && checker.expect("order", {samples}) &&
        !equal(sort(state.at("order").to(Device::cpu).to(DType::i64)).values, arange(samples))) {
      checker.report("order", "does not have each sample once");
    }
  }
  return checker.finish();
}

void Loader::load_state_dict(const StateDict& state) {
  refuse_problems("load_state_dict", check_state_dict(state));
  const auto integers = [&](const char* name) { return state.at(name).to(Device::cpu).to(DType::i64).clone(); };
  const std::scoped_lock lock(progress_->mutex);
  progress_->end_pass();
  progress_->epoch = integers("epoch").item<int64_t>();
  progress_->resumes = state.contains("position");
  progress_->position = progress_->resumes ? integers("position").item<int64_t>() : 0;
  if (!progress_->resumes) return;
  progress_->plan = std::make_shared<PassPlan>(
      PassPlan{state.contains("order") ? integers("order") : Tensor(), integers("seed").item<int64_t>()});
}

}  // namespace ebb::datasets
