#include <algorithm>
#include <cstring>
#include <ebb/tensor/capture/numbers.hpp>
#include <ebb/tensor/core/element.hpp>
#include <map>

namespace ebb::detail::planning {
namespace {

// Each keeps of a number only what a pass or a Packing looks at. A primitive that is not listed has none that may vary.
void clear_numbers(auto& /*primitive*/) {}
void clear_numbers(Fill& fill) { fill.value = 0; }
void clear_numbers(Map& map) { map.constant = 0; }
void clear_numbers(Random& random) { random.low = random.high = 0; }
void clear_numbers(CrossEntropy& loss) { loss.ignore_index = 0; }
void clear_numbers(MeanCrossEntropy& loss) { loss.ignore_index = 0; }
void clear_numbers(MeanCrossEntropyGrad& grad) { clear_numbers(grad.loss); }
void clear_numbers(RunningStatistics& running) { running.momentum = 0; }
void clear_numbers(Norm& norm) { norm.eps = 0; }
void clear_numbers(NormGrad& grad) { clear_numbers(grad.norm); }
void clear_numbers(Attention& attention) { attention.scale = 0; }
void clear_numbers(AttentionGrad& grad) { clear_numbers(grad.attention); }
void clear_numbers(FlashAttention& flash) { clear_numbers(flash.attention); }
void clear_numbers(FlashAttentionGrad& grad) { clear_numbers(grad.flash); }

void clear_numbers(Gemm& gemm) {
  gemm.alpha = gemm.alpha.real() != 0;
  gemm.beta = gemm.beta.real() != 0;
}

Primitive without_numbers(Primitive primitive) {
  std::visit([](auto& alternative) { clear_numbers(alternative); }, primitive);
  return primitive;
}

/// In which the kernel takes the step's number.
DType number_dtype(const Step& step) {
  if (step.is<Fill>()) return step[Fill::result].array.dtype;
  const DType dtype = std::get<Map>(step.primitive).dtype;
  return is_floating_point(dtype) ? widened(dtype) : DType::i64;
}

}  // namespace

bool are_equal(const Primitive& a, const Primitive& b) {
  const auto equals_b = [&]<class P>(const P& own) {
    if constexpr (std::equality_comparable<P>) return own == std::get<P>(b);
    return false;
  };
  return a.index() == b.index() && std::visit(equals_b, a);
}

bool differ_only_in_numbers(const Primitive& a, const Primitive& b) {
  return are_equal(without_numbers(a), without_numbers(b));
}

NumberInputs::NumberInputs(Tape& tape, const std::vector<bool>& varies) {
  for (size_t i = 0; i < tape.steps.size(); ++i) {
    Step& step = tape.steps[i];
    if (!varies[i]) continue;
    if (step.is<Fill>() || step.is<Map>()) {
      numbers_.push_back({i, number_dtype(step)});
    } else {
      step.renewal = i;
    }
  }
  if (numbers_.empty()) return;
  cells_.resize(numbers_.size());
  const Ref on_host = tape.add_vector(Buffer::Kind::external, Device::cpu, DType::i64, std::ssize(cells_));
  buffer_ = on_host.buffer;

  std::map<Device, Ref> copies{{Device::cpu, on_host}};
  std::vector<Step> uploads;
  for (size_t i = 0; i < numbers_.size(); ++i) {
    Step& step = tape.steps[numbers_[i].step];
    Ref& cells = copies[step.device];
    if (!cells.exists()) {
      cells = tape.add_vector(Buffer::Kind::temporary, step.device, DType::i64, std::ssize(cells_));
      uploads.push_back({Transfer{Device::cpu, step.device}, step.device, {on_host}, {cells}});
    }
    const Ref number{cells.buffer, static_cast<int64_t>(i * sizeof(int64_t)), {{}, numbers_[i].dtype}};
    if (step.is<Fill>()) {
      step = {Copy{}, step.device, {number}, step.outputs};
    } else {
      std::ranges::replace_if(step.inputs, std::not_fn(&Ref::exists), number);
    }
  }
  tape.steps.insert(tape.steps.begin(), uploads.begin(), uploads.end());
}

Address NumberInputs::take_from(std::span<const Primitive> primitives) {
  for (size_t i = 0; i < numbers_.size(); ++i) {
    const Primitive& primitive = primitives[numbers_[i].step];
    const auto* fill = std::get_if<Fill>(&primitive);
    visit_dtype(numbers_[i].dtype, [&]<class T>(T) {
      const T value = scalar_as<T>(fill != nullptr ? fill->value : std::get<Map>(primitive).constant);
      std::memcpy(&cells_[i], &value, sizeof(T));
    });
  }
  return cells_.data();
}

}  // namespace ebb::detail::planning
