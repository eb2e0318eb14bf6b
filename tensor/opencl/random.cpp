#include <ebb/tensor/opencl/kernels.hpp>
#include <ebb/tensor/opencl/launch.hpp>
#include <ebb/tensor/primitives/philox.hpp>

namespace ebb::detail::opencl {

void run(const Random& random, const Operands& operands, Workspace& /*workspace*/) {
  const Array& result = operands[Random::result];
  Launch launch("random");
  launch.computes_in(result.dtype);  // a refusal takes no numbers from the stream
  const Draw draw = begin_draw(operands[Random::generator].as<int64_t>(), result.numel());
  launch.define("IS_NORMAL", int{random.distribution == Distribution::normal})
      .define("DIGITS", info(result.dtype).digits)
      .number("seed", DType::i64, static_cast<int64_t>(draw.seed))
      .number("first_counter", DType::i64, draw.first_counter)
      .number("low", DType::i64, random.low)
      .number("high", DType::i64, random.high)
      .number("two_pi", result.dtype, 2 * std::numbers::pi)
      .array("result", result)
      .index("elements", result.numel())
      .for_each(draw.pairs);
}

}  // namespace ebb::detail::opencl
