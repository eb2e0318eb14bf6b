#include <algorithm>
#include <ebb/tensor/capture/program.hpp>

namespace ebb::detail::planning {
namespace {

bool has_addend(const Step& step) { return step.is<Gemm>() && step[Gemm::addend].exists(); }

bool is_fused(const Step& step) {
  return has_addend(step) || step.is<Fusion>() ||
         (step.chain() != nullptr && step.chain()->links.size() > (step.is<Chain>() ? 1 : 0));
}

std::string name_of(const Step& step) {
  constexpr std::array kPasses{"", "_input_grad", "_weight_grad"};
  constexpr std::array kReductions{"sum",    "mean", "max",         "min",        "argmax",
                                   "argmin", "asum", "sum_squares", "mean_square"};
  if (step.is<Chain>()) return "";
  if (const auto* reduce = std::get_if<Reduce>(&step.primitive)) return kReductions.at(static_cast<size_t>(reduce->op));
  std::string name(detail::name_of(step.primitive));
  if (const auto* conv = std::get_if<Conv>(&step.primitive)) name += kPasses.at(static_cast<size_t>(conv->pass));
  if (has_addend(step)) name += " + add";
  return name;
}

std::string line_for(const Step& step, bool is_in_graph) {
  std::string line = name_of(step);
  if (const Chain* chain = step.chain()) {
    for (const Chain::Link& link : chain->links) append_item(line, {link.op ? info(*link.op).name : Copy::name}, " + ");
  }
  if (step.is<OptimizerStep>()) {
    line += join({" of ", step.inputs.size() - 1, " parameters"});
  } else {
    const Array& result = std::ranges::find_if(step.outputs, &Ref::exists)->array;
    line += join({" -> ", result.dtype, result.shape});
  }
  if (step.device != Device::cpu) line += join({" on ", step.device, is_in_graph ? ", in a graph" : ""});
  return line;
}

}  // namespace

std::string describe(const Tape& tape, size_t recorded_steps, const ArenaLayout& layout) {
  std::string text = join({tape.steps.size(), " steps from ", recorded_steps, " recorded, ",
                           std::ranges::count_if(tape.steps, is_fused), " of them fused\n"});
  std::map<Device, int64_t> temporaries = layout.bytes;
  for (const ArenaLayout::Loan& loan : layout.loans) temporaries[loan.device] += loan.bytes;
  for (const auto& [device, bytes] : temporaries) {
    if (bytes > 0 || device == Device::cpu) text += join({"arena: ", bytes, " bytes on ", device, "\n"});
  }
  if (!tape.setup.empty()) text += "once:\n";
  for (const Step& step : tape.setup) text += "  " + line_for(step, false) + "\n";
  if (!tape.preparations.empty()) text += "when a weight has changed:\n";
  for (const WeightPreparation& weight : tape.preparations) {
    const Array& form = weight.preparation.result;
    text += join({"  ", detail::name_of(weight.preparation.primitive), " -> ", form.dtype, form.shape, "\n"});
  }
  text += "on each call:\n";
  for (const Step& step : tape.steps)
    text += "  " + line_for(step, backend(step.device).suits_graph(tape, step)) + "\n";
  return text;
}

}  // namespace ebb::detail::planning
