#pragma once

// The few operations that backends run and autograd differentiates, as plain data. Each comment gives the
// operands as (inputs) -> (outputs). Callers have checked them and allocated the outputs; `?` marks one that may be
// an undefined tensor. Strides are free unless stated.

#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/device.hpp>
#include <ebb/tensor/primitives/cell.hpp>
#include <ebb/tensor/primitives/map_ops.hpp>
#include <ebb/tensor/primitives/optimizer_rules.hpp>
#include <ebb/tensor/scalar.hpp>
#include <functional>
#include <variant>

namespace ebb::detail {

struct Operands;
struct LinalgPass;
class Workspace;

struct Reshape {};
struct Expand {};
struct Permute {
  Dims dims;
};
struct Slice {
  int64_t dim, start, end, step;
};
/// Zeros, with the input in the place of the slice.
struct Unslice {
  Slice slice;
};
/// Of the last two dimensions, which are equal.
struct Diagonal {};
struct Concat {
  int64_t dim;
  std::vector<int64_t> bounds;  // source i fills [bounds[i], bounds[i + 1])
};

/// (sources...) -> (result), where the result is a view or has been put together from copies.
/// No kernel runs: a movement is dispatched so that gradients can travel back through it.
struct Movement {
  static constexpr std::string_view name = "view";
  std::variant<Reshape, Expand, Permute, Slice, Unslice, Diagonal, Concat> how;
};

/// () -> (result)
struct Fill {
  static constexpr std::string_view name = "fill";
  Scalar value;
};

/// (source) -> (result), broadcasting and converting the dtype.
struct Copy {
  static constexpr std::string_view name = "copy";
};

/// (dense source) -> (result of the same dtype and layout), between the CPU and the device that runs this.
struct Transfer {
  static constexpr std::string_view name = "to";
  bool uploads;
};

enum class Distribution : uint8_t { uniform, normal, integer };

/// () -> (contiguous result, generator). The generator is i64 {seed, counter} on the CPU, whatever the result's device,
/// so that all devices draw from one stream. The counter advances. A graph on the GPU would freeze it, so there the
/// form is (a copy of the generator) -> (result).
struct Random {
  static constexpr std::string_view name = "random";
  Distribution distribution;
  int64_t low = 0;  // of integers, with high excluded
  int64_t high = 0;
};

/// (operands?...) -> (result), broadcasting. An undefined operand stands for `constant`. The others have `dtype`, but
/// for where's bool condition and a half's f32 factor without dimensions. The result may be the first operand itself.
struct Map {
  MapOp op;
  DType dtype;
  Scalar constant = 0;
};

enum class ReduceOp : uint8_t { sum, mean, max, min, argmax, argmin, asum, sum_squares, mean_square };

/// (source) -> (contiguous result, with or without the reduced dimensions as ones).
/// Sums of integers are i64. So are positions, which count through the reduced dimensions in row-major order.
/// asum takes only a whole f32 or f64 vector. Squares are taken and added in f64. sum_squares gives f64, and
/// mean_square takes only a whole tensor.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  ReduceOp op;
  DimSet dims;

  bool squares() const { return op == ReduceOp::sum_squares || op == ReduceOp::mean_square; }
  bool averages() const { return op == ReduceOp::mean || op == ReduceOp::mean_square; }
  bool adds() const { return op == ReduceOp::sum || op == ReduceOp::asum || averages() || squares(); }
};

/// (contiguous source) -> (contiguous result), along the last dimension.
struct Softmax {
  static constexpr std::string_view name = "softmax";
  bool log;
};

/// (logits [n, classes], i64 labels [n]) -> (losses [n], slopes? [n, classes]), all contiguous.
/// The slopes are each loss's gradient with respect to its row of logits.
struct CrossEntropy {
  static constexpr std::string_view name = "cross_entropy";
  int64_t ignore_index;
};

/// (source, i32 or i64 index) -> (result), all of one rank: along dim 1, result[i][j] = source[i][index[i][j]].
struct Gather {
  std::string_view name;  // of the public operation, for a bad index
  int64_t dim;
};

/// (source, index, base?) -> (dense result), the transpose of Gather: the base or zeros, and then
/// result[i][index[i][j]] += source[i][j].
struct Scatter {
  std::string_view name;
  int64_t dim;
  bool overwrites = false;  // = in place of +=
};

enum class ScanOp : uint8_t { sum, product, linear };

/// (factors?, terms?) -> (result), all contiguous, of one shape, and floating-point or i64. Along `dim`,
/// result[i] = factors[i] result[i - 1] + terms[i]. A sum has no factors. A product has no terms, and starts from 1.
struct Scan {
  std::string_view name;
  ScanOp op;
  int64_t dim;
  bool backwards = false;
};

/// (contiguous source [rows, n]) -> (i64 positions [rows, k]) of each row's first k elements in stable order.
/// NaN is the largest value.
struct Sort {
  static constexpr std::string_view name = "sort";
  bool descending;
};

/// (a [..., m, k], b [..., k, n], addend?) -> (result [..., m, n]) = alpha a b + beta addend.
/// The leading dimensions and the addend broadcast.
struct Gemm {
  static constexpr std::string_view name = "matmul";
  Scalar alpha = 1;
  Scalar beta = 1;
  /// f32 operands stand in for f16 ones, so TF32, which has the same digits, will do.
  bool allows_tf32 = false;
};

/// Channels last: [batch, channels, height, width] lies in memory as batch, height, width, channels.
inline Dims image_order() { return {0, 2, 3, 1}; }

/// How a window slides over the last two dimensions of [batch, channels, height, width].
struct Window {
  Size2d size, stride, padding, dilation;
};

enum class ConvPass : uint8_t {
  forward,      // (input, weight, bias?) -> (output)
  input_grad,   // (output's gradient, weight) -> (input's gradient)
  weight_grad,  // (input, output's gradient) -> (weight's gradient)
};

/// 2-D cross-correlation. Images are dense in image_order(), and weights in their backend's filter_order().
struct Conv {
  static constexpr std::string_view name = "conv2d";
  ConvPass pass;
  Window window;
  int64_t groups;
  /// Whether a kernel may pick its method by the values. In inference none does, so that its memory is known.
  bool may_skip_zeros = true;
  /// As in Gemm.
  bool allows_tf32 = false;
};

/// (input) -> (maxima, i32 positions?), all dense in image_order(). A position is row * width + column.
/// The first of tied maxima wins, and the last NaN.
struct MaxPool {
  static constexpr std::string_view name = "max_pool2d";
  Window window;
};

/// (source [rows, columns], weight? [columns], bias? [columns]) -> (result, f64 statistics [2, n]), contiguous, in f32
/// or f64. It standardizes each row or each column, whose means and biased variances are the statistics.
struct Norm {
  std::string_view name;
  int64_t dim;  // that the statistics are taken over
  double eps;
  bool centers = true;  // if not, which only rows may ask, the means count as 0
};

/// (result's gradient, source, weight?, statistics) -> (the gradients of source, weight and bias)
struct NormGrad {
  static constexpr std::string_view name = "norm_grad";
  Norm norm;
};

/// (projected inputs [steps, batch, gates × hidden], weight [gates × hidden, hidden], bias?, initial state,
/// i64 lengths?) -> (each step's state [steps, batch, width], activations? [steps, batch, 4 × hidden]), contiguous,
/// in f32 or f64.
/// A state is h, and for an LSTM c beside it. Past a sequence's length, it stays as it was.
struct Recurrent {
  static constexpr std::string_view name = "recurrent";
  Cell cell;
  bool backwards;
};

/// (states' gradient, weight, initial state, lengths?, states, activations?)
/// -> (the gradients of the projected inputs, of h × weightᵀ + bias if the cell is a GRU, and of the initial state)
struct RecurrentGrad {
  static constexpr std::string_view name = "recurrent_grad";
  Recurrent recurrent;
};

/// (queries [batch, heads, m, d], keys [batch, heads, n, d], values [batch, heads, n, e], added mask?)
/// -> (result [batch, heads, m, e]), in f32 or f64, with last strides of 1 but for the mask, which
/// broadcasts. A query from which the mask hides every key gives zeros.
struct Attention {
  static constexpr std::string_view name = "attention";
  double scale;
  bool is_causal;
};

/// (result's gradient, queries, keys, values, mask?) -> (the gradients of queries, keys and values)
struct AttentionGrad {
  static constexpr std::string_view name = "attention_grad";
  Attention attention;
};

/// What the GPU can run of Linalg. The matrices are square.
enum class GpuRoutine : uint8_t {
  none,
  copy,      // (value, any...) -> (value)
  lu,        // (A) -> (factors, i32 pivots, i32 status)
  lu_solve,  // (B, factors, pivots, A?) -> (X)
};

/// (batches of matrices) -> (dense ones in column-major order), in f32 or f64. It brings its own kernel for the CPU and
/// its own derivative rule, so that only the programs which call ebb::linalg link LAPACK.
struct Linalg {
  std::string_view name;
  void (*kernel)(const Linalg&, const Operands&, Workspace&);
  void (*rule)(const Linalg&, LinalgPass&);
  GpuRoutine on_gpu = GpuRoutine::none;
  bool upper = false;
  bool unitriangular = false;
  bool transposed = false;
};

/// (any) -> (any, which it may read too). This is how code that looks at values takes part in a capture. With operands
/// on the GPU it queues work of its own on the stream, which never becomes part of a graph.
struct HostCode {
  std::string_view name;
  std::function<void(const Operands&)> run;
  /// Other processes take part, so a plan must keep the order of these.
  bool is_collective = false;
};

/// (f64 Hyperparameters, a gradient for each parameter) -> (for each: parameter, i64 step count, moments..., master?),
/// in place. The hyperparameters and counts are tensors so that a recorded step stays right as they change. The moments
/// and the master share a layout. Either all parameters are halves or none is. A half has f32 moments and an f32
/// master, which holds the digits that it lacks. Where it no longer rounds to the parameter, that has been written to,
/// and takes its place.
struct OptimizerStep {
  static constexpr std::string_view name = "step";
  std::variant<SgdRule, AdamRule, RmspropRule, AdagradRule> rule;
};

/// The special members are out of line: a variant's are slow to compile.
struct Primitive : std::variant<Movement, Fill, Copy, Transfer, Random, Map, Reduce, Softmax, CrossEntropy, Gather,
                                Scatter, Scan, Sort, Gemm, Conv, MaxPool, Norm, NormGrad, Recurrent, RecurrentGrad,
                                Attention, AttentionGrad, Linalg, HostCode, OptimizerStep> {
  using variant::variant;
  Primitive(const Primitive& other);
  Primitive(Primitive&& other) noexcept;
  Primitive& operator=(const Primitive& other);
  Primitive& operator=(Primitive&& other) noexcept;
  ~Primitive();
};

std::string_view name_of(const Primitive& primitive);

}  // namespace ebb::detail
