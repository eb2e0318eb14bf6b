#include <ebb/nn/averaged_model.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>

namespace ebb::detail {
namespace {

constexpr std::string_view kAveragedModel = "AveragedModel";

void check_twins(const nn::Module::NamedTensors& own, const nn::Module::NamedTensors& theirs) {
  check(own.size() == theirs.size(), kAveragedModel, "the average has ", own.size(),
        " tensors of a kind, and the model ", theirs.size());
  for (size_t i = 0; i < own.size(); ++i) {
    check(own[i].first == theirs[i].first && own[i].second.shape() == theirs[i].second.shape(), kAveragedModel,
          "the average has ", own[i].first, " ", own[i].second.shape(), " where the model has ", theirs[i].first, " ",
          theirs[i].second.shape());
  }
}

}  // namespace

void check_average(const nn::Module& average, const nn::AveragedModelOptions& options) {
  const double decay = options.decay.value_or(0);
  check(decay >= 0 && decay <= 1, kAveragedModel, "the decay must be in [0, 1], got ", decay);
  for (const auto& [name, parameter] : average.named_parameters()) {
    check(!is_half(parameter.dtype()), kAveragedModel, name, " is ", parameter.dtype(),
          ", in which the small changes of an average are lost; call to(DType::f32) on the copy");
  }
}

void update_average(const nn::Module& average, const nn::Module& model, const Tensor& count,
                    const nn::AveragedModelOptions& options) {
  check_average(average, options);
  const std::array own{average.named_parameters(), average.named_buffers()};
  const std::array theirs{model.named_parameters(), model.named_buffers()};
  for (size_t kind = 0; kind < own.size(); ++kind) check_twins(own.at(kind), theirs.at(kind));

  const NoGrad no_grad;
  const Tensor updates = count.to(widest_float(count.device()));
  Tensor kept = options.decay ? sign(updates) * *options.decay : updates / (updates + 1);
  for (size_t kind = 0; kind < own.size(); ++kind) {
    for (size_t i = 0; i < own.at(kind).size(); ++i) {
      const Tensor& target = own.at(kind)[i].second;
      const Tensor values = moved_as(theirs.at(kind)[i].second, target.device(), target.dtype());
      const bool averages = is_floating_point(target.dtype()) && (kind == 0 || options.use_buffers);
      kept = moved_as(kept, target.device(), widest_float(target.device()));
      target.copy_(averages ? values + (target - values) * kept : values);
    }
  }
  count += 1;
}

}  // namespace ebb::detail
