#include <ebb/tensor/opencl/kernels.hpp>
#include <ebb/tensor/opencl/launch.hpp>

namespace ebb::detail::opencl {

void run(const Softmax& softmax, const Operands& operands, Workspace& /*workspace*/) {
  const Array& logits = operands[Softmax::source];
  const int64_t length = logits.rank() == 0 ? 1 : logits.shape[-1];
  Launch("softmax")
      .computes_in(logits.dtype)
      .array("logits", logits)
      .array("result", operands[Softmax::result])
      .index("is_log", int{softmax.log})
      .in_teams({logits.numel() / length, length, Teams::Lie::along});
}

void run(const CrossEntropy& loss, const Operands& operands, Workspace& /*workspace*/) {
  const Array& logits = operands[CrossEntropy::logits];
  Launch("softmax")
      .computes_in(logits.dtype)
      .array("logits", logits)
      .array("labels", operands[CrossEntropy::labels])
      .array("losses", operands[CrossEntropy::losses])
      .array("result", operands[CrossEntropy::slopes])
      .number("ignore_index", DType::i64, loss.ignore_index)
      .reports({CrossEntropy::name, logits.shape, 1, true})
      .in_teams({logits.shape[0], logits.shape[1], Teams::Lie::along});
}

}  // namespace ebb::detail::opencl
