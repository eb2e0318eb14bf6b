#pragma once

#include <ebb/tensor/state_dict.hpp>
#include <functional>
#include <map>
#include <span>

namespace ebb {

namespace detail {
struct OptimizerStep;
class StateCheck;
}  // namespace detail

namespace optim {

/// The base of the optimizers. It holds handles to the parameters, so it follows a module's to() and load_state_dict().
/// The constructor's parameters are group 0, and each add_param_group() makes another with options of its own.
/// For an f16 or bf16 parameter it keeps the moments in f32, and an f32 master copy, so that small updates add up.
class Optimizer {
 public:
  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) noexcept = default;
  virtual ~Optimizer() = default;

  /// Updates, in place, each parameter that has a gradient.
  virtual void step() = 0;
  /// Clears the gradients: they are undefined until the next backward().
  void zero_grad();

  /// Those of all groups.
  const Tensors& parameters() const { return parameters_; }
  size_t group_count() const { return groups_.size(); }

  /// A group's current learning rate.
  double lr(size_t group = 0) const;
  /// For every group, or for one.
  void set_lr(double lr);
  void set_lr(size_t group, double lr);

  /// The momentum of SGD and RMSprop, and Adam's first beta. The others have none.
  std::optional<double> momentum(size_t group = 0) const;
  void set_momentum(size_t group, double momentum);

  /// The kind of optimizer, each group's rate and momentum, and each parameter's step count, moments and master, which
  /// it shares. The other options are the constructor's to give.
  [[nodiscard]] StateDict state_dict() const;
  /// On any mismatch it lists them all, and changes nothing.
  void load_state_dict(const StateDict& state);
  [[nodiscard]] StateProblems check_state_dict(const StateDict& state) const;

 protected:
  /// A tensor that the optimizer keeps for a parameter. It starts as zeros, and is saved and loaded under its name.
  struct StateEntry {
    std::string name;
    Shape shape;
    /// If true, a state that is loaded may lack this entry and the ones after it.
    bool is_optional = false;
  };
  /// What to keep for each parameter of this shape in a group. The names "step" and "master" are taken.
  virtual std::vector<StateEntry> state_entries(size_t /*group*/, const Shape& /*shape*/) const { return {}; }

  /// One parameter, as update_each() shows it. All of these are on the parameter's device. The numbers are tensors
  /// without dimensions, so that even a frozen step follows their changes.
  struct Update {
    /// The tensor for one of the state_entries(), to be written in place.
    const Tensor& operator[](std::string_view name) const;

    size_t group;
    /// To be written in place. For an f16 or bf16 parameter, this is its f32 master.
    Tensor values;
    /// In the dtype of the values. It may be the gradient itself, or a copy.
    Tensor grad;
    /// Copies in f64, or in f32 on a device without it: the group's rate, the momentum that add_group() was given or 0,
    /// and the number of this update of the parameter, from 1.
    Tensor lr, momentum, step;
    std::map<std::string, Tensor, std::less<>> state;
  };
  /// Calls `update`, under NoGrad, for each parameter that has a gradient. An optimizer's step() can be just this call.
  void update_each(const std::function<void(const Update&)>& update);

  /// Has a tensor that belongs to no one parameter saved, and loaded in place. It returns `values`, which
  /// stay on their device when the parameters move.
  const Tensor& add_state(const std::string& name, const Tensor& values);

  /// `name` begins the error messages. It is also saved, and a state with another name is refused.
  explicit Optimizer(std::string name);
  const std::string& name() const { return name_; }

  /// The parameters must be leaves, and in no group yet.
  void add_group(const Tensors& parameters, double lr, std::optional<double> momentum = {});
  void check_not_negative(const char* option, double value) const;
  /// Throws if the optimizer cannot work with this momentum.
  virtual void check_momentum(double momentum) const { check_not_negative("momentum", momentum); }

 private:
  friend class Adagrad;
  friend class Adam;
  friend class LBFGS;
  friend class RMSprop;
  friend class SGD;
  friend class LRScheduler;
  friend class ReduceLROnPlateau;

  struct Group {
    size_t begin, end;  // in parameters_
    double lr;
    std::optional<double> momentum;
    std::optional<double> initial_lr{};          // when the first schedule began
    std::optional<double> scheduled_lr{};        // where a schedule has left it on a curve of its own
    double plateau_factor = 1;                   // what ReduceLROnPlateau has left of the rate
    std::map<Device, Tensor> hyperparameters{};  // lr and momentum, where the kernels read them
  };

  /// One fused pass over each parameter of a group, its gradient and its state.
  void run(size_t group, const detail::OptimizerStep& primitive);
  bool uses_momentum(size_t group) const { return momentum(group).value_or(0) != 0; }
  /// The parameter itself, or for a half its master. After a write to that, call round_to_parameter().
  [[nodiscard]] Tensor precise_values(size_t parameter);
  void round_to_parameter(size_t parameter) const;

  /// For state of no one parameter whose shape changes, as the history of L-BFGS does.
  virtual void save_shared_state(StateDict& /*state*/) const {}
  virtual void check_shared_state(detail::StateCheck& /*checker*/) const {}
  virtual void load_shared_state(const StateDict& /*state*/) {}

  void check_group_state(size_t group, const StateDict& state, detail::StateCheck& checker) const;
  void check_group(size_t group) const;
  void run_on(Device device, bool takes_halves, size_t group, const detail::OptimizerStep& primitive);
  const Tensor& master_of(size_t parameter);
  std::span<const Tensor> state_of(size_t parameter, size_t group, size_t entries);
  static const Tensor& hyperparameters_on(Device device, Group& group);

  std::string name_;
  std::shared_ptr<void> lifetime_ = std::make_shared<char>();  // which the parameters watch
  Tensors parameters_;
  std::vector<Tensors> states_;  // for each parameter: its step count, then its state_entries()
  Tensors masters_;              // for each parameter that is a half
  StateDict added_state_;
  std::vector<Group> groups_;
};

}  // namespace optim
}  // namespace ebb
