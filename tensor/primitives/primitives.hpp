#pragma once

// The few operations that backends run and autograd differentiates, as plain data with named operands. Callers have
// checked the operands and allocated the outputs. Strides are free unless stated.

#include <bit>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/device.hpp>
#include <ebb/tensor/primitives/cell.hpp>
#include <ebb/tensor/primitives/chain.hpp>
#include <ebb/tensor/primitives/map_ops.hpp>
#include <ebb/tensor/primitives/operand_names.hpp>
#include <ebb/tensor/primitives/optimizer_rules.hpp>
#include <ebb/tensor/primitives/window.hpp>
#include <ebb/tensor/scalar.hpp>
#include <functional>
#include <string>
#include <variant>

namespace ebb::detail {

struct Operands;
class Backward;
class Workspace;

/// Bit for bit. A captured step compares whole primitives, so that it cannot overlook a field.
template <std::same_as<Scalar> Number>
bool operator==(const Number& a, const Number& b) {
  return a.dtype() == b.dtype() && a.integer() == b.integer() &&
         std::bit_cast<int64_t>(a.real()) == std::bit_cast<int64_t>(b.real());
}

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
/// Of the last two dimensions.
struct Diagonal {
  int64_t offset;
};
/// Of complex numbers.
struct Part {
  bool is_imaginary;
};
/// Complex numbers from their two parts.
struct Join {};
struct Concat {
  int64_t dim;
  std::vector<int64_t> bounds;  // source i fills [bounds[i], bounds[i + 1])
};

/// A view of its input, or a result that has been put together from copies of its inputs.
/// No kernel runs: a movement is dispatched so that gradients can travel back through it.
struct Movement {
  static constexpr std::string_view name = "view";
  std::variant<Reshape, Expand, Permute, Slice, Unslice, Diagonal, Part, Join, Concat> how;
};

struct Fill {
  static constexpr std::string_view name = "fill";
  static constexpr Output result{0};
  Scalar value;
  bool operator==(const Fill&) const = default;
};

/// Broadcasts, and converts the dtype.
struct Copy {
  static constexpr std::string_view name = "copy";
  static constexpr Input source{0};
  static constexpr Output result{0};
  bool operator==(const Copy&) const = default;
};

/// Reverses some dimensions.
struct Flip {
  static constexpr std::string_view name = "flip";
  static constexpr Input source{0};
  static constexpr Output result{0};
  DimSet dims;
  bool operator==(const Flip&) const = default;
};

/// Copies between two devices of one kind, or between a device and the CPU. The backend of `to` runs it, unless that
/// is the CPU.
struct Transfer {
  static constexpr std::string_view name = "to";
  static constexpr Input source{0};   // dense
  static constexpr Output result{0};  // of the same dtype and layout
  Device from, to;
  bool operator==(const Transfer&) const = default;
};

enum class Distribution : uint8_t { uniform, normal, integer };

/// It has either the generator or, within a graph, which cannot advance that, the start.
struct Random {
  static constexpr std::string_view name = "random";
  static constexpr OptionalInput start{0};  // a copy of the generator, on the result's device
  static constexpr Output result{0};        // contiguous
  /// i64 {seed, counter} on the CPU, whatever the result's device, so that all devices draw from one stream.
  static constexpr Output generator{1};
  Distribution distribution;
  int64_t low = 0;  // of integers, with high excluded
  int64_t high = 0;
  bool operator==(const Random&) const = default;
};

/// An elementwise formula, with broadcasting.
struct Map {
  /// An absent argument stands for `constant`. The others have `dtype`, but for where's bool condition, and for
  /// a number without dimensions in the dtype that the kernel computes in: f32 for halves, and i64 for integers. If
  /// the backend takes_halves(), arguments in f32 and in halves may be mixed.
  static constexpr OptionalInput argument(size_t index) { return {index}; }
  static constexpr Output result{0};  // which may be the first argument itself
  MapOp op;
  DType dtype;
  Scalar constant = 0;
  bool operator==(const Map&) const = default;
};

enum class ReduceOp : uint8_t { sum, mean, max, min, argmax, argmin, asum, sum_squares, mean_square, prod };

/// Sums of integers are i64. So are positions, which count through the reduced dimensions in row-major order.
/// asum takes only a whole f32 or f64 vector. Squares have the range of the backend's widest_float(), which is also
/// what sum_squares gives. mean_square takes only a whole tensor. prod takes one dimension, and a backend may decline
/// it.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  static constexpr Input source{0};
  static constexpr Output result{0};  // contiguous, with or without the reduced dimensions as ones
  ReduceOp op;
  DimSet dims;

  bool squares() const { return op == ReduceOp::sum_squares || op == ReduceOp::mean_square; }
  bool averages() const { return op == ReduceOp::mean || op == ReduceOp::mean_square; }
  bool adds() const { return op == ReduceOp::sum || op == ReduceOp::asum || averages() || squares(); }
  bool operator==(const Reduce&) const = default;
};

/// Along the last dimension of contiguous operands.
struct Softmax {
  static constexpr std::string_view name = "softmax";
  static constexpr Input source{0};
  static constexpr Output result{0};
  bool log;
  bool operator==(const Softmax&) const = default;
};

/// The operands are contiguous.
struct CrossEntropy {
  static constexpr std::string_view name = "cross_entropy";
  static constexpr Input logits{0};           // [n, classes]
  static constexpr Input labels{1};           // i64 [n]
  static constexpr Output losses{0};          // [n]. They may be f32 where the logits are halves
  static constexpr OptionalOutput slopes{1};  // each loss's gradient with respect to its row of logits
  int64_t ignore_index;
  bool operator==(const CrossEntropy&) const = default;
};

/// The mean of a CrossEntropy over the samples that are not ignored, without the slopes in memory.
struct MeanCrossEntropy {
  static constexpr std::string_view name = CrossEntropy::name;
  static constexpr Input logits = CrossEntropy::logits, labels = CrossEntropy::labels;
  static constexpr Output loss{0};  // without dimensions. It may be f32 where the logits are halves
  /// f32 or f64 [n + 1, 2]: each row's largest logit and its sum of exponentials, and last the count of the samples.
  static constexpr Output statistics{1};
  int64_t ignore_index;
  bool operator==(const MeanCrossEntropy&) const = default;
};

struct MeanCrossEntropyGrad {
  static constexpr std::string_view name = "cross_entropy_grad";
  static constexpr Input upstream{0}, logits{1}, labels{2}, statistics{3};
  static constexpr Output logits_grad{0};
  MeanCrossEntropy loss;
  bool operator==(const MeanCrossEntropyGrad&) const = default;
};

/// Along dim 1, result[i][j] = source[i][index[i][j]]. The operands have one rank, and the index is i32 or i64.
struct Gather {
  static constexpr Input source{0}, index{1};
  static constexpr Output result{0};
  std::string_view name;  // of the public operation, for a bad index
  int64_t dim;
  bool trusts_index = false;  // which another kernel has made or checked
  bool wraps = false;         // a negative index counts from the end
  bool operator==(const Gather&) const = default;
};

enum class ScatterOp : uint8_t { add, overwrite, multiply, max, min };

/// The transpose of Gather. The result starts as the base or as zeros, and then result[i][index[i][j]] += source[i][j].
struct Scatter {
  static constexpr Input source{0}, index{1};
  static constexpr OptionalInput base{2};  // which may be the result itself
  static constexpr Output result{0};       // dense, unless it is the base
  std::string_view name;
  int64_t dim;
  ScatterOp op = ScatterOp::add;  // in place of +=
  bool trusts_index = false;
  bool wraps = false;
  bool operator==(const Scatter&) const = default;
};

enum class GatherSumPass : uint8_t { forward, source_grad, weights_grad };

/// A product with a sparse matrix along one dimension: result[b][o][i] is the sum of weights[b][e] source[b][o][p],
/// with p = positions[b][e], over the entries e from bounds[i] up to bounds[i + 1]. A position outside the source adds
/// nothing. The operands are contiguous, and the numbers f32 or f64. As in Conv, each pass leaves one operand out.
struct GatherSum {
  static constexpr Input bounds{0};            // i64 [m + 1], ascending from 0
  static constexpr Input positions{1};         // i64 [batch, entries]
  static constexpr OptionalInput source{2};    // [batch, outer, n, inner]
  static constexpr OptionalInput weights{3};   // [batch, entries], or else ones
  static constexpr OptionalInput upstream{4};  // [batch, outer, m, inner]
  static constexpr Output result{0};
  std::string_view name;
  GatherSumPass pass = GatherSumPass::forward;
  bool operator==(const GatherSum&) const = default;
};

/// The coordinates of a mask's true elements, in row-major order.
struct Nonzero {
  static constexpr std::string_view name = "nonzero";
  static constexpr Input mask{0};          // contiguous bool, with dimensions
  static constexpr Output coordinates{0};  // contiguous i64 [count, rank]
  bool operator==(const Nonzero&) const = default;
};

/// For each value, how many elements of its sorted row come before it. NaN is the largest value.
struct SortedSearch {
  static constexpr std::string_view name = "searchsorted";
  static constexpr Input sorted{0};   // contiguous [rows, n]
  static constexpr Input values{1};   // contiguous [rows, m], of the same dtype
  static constexpr Output counts{0};  // contiguous i64 [rows, m]
  bool counts_equals;
  bool operator==(const SortedSearch&) const = default;
};

/// The discrete Fourier transform of each row, times `scale`. The source is padded with zeros to `length`, and the
/// result is the transform's beginning. A real result is its real part. For a backend, a complex operand is a real
/// one with a further dimension for the two parts.
struct Fourier {
  enum class Side : uint8_t { neither, source, result };

  static constexpr Input source{0};   // [rows, at most length]
  static constexpr Output result{0};  // the same, and contiguous
  std::string_view name;
  int64_t length;  // whose prime factors are at most kLargestRadix
  int sign;        // of the exponent
  double scale = 1;
  /// There, each value between the first and the middle one counts twice, since it stands for its mirror image too.
  Side one_sided = Side::neither;
  bool operator==(const Fourier&) const = default;

  static constexpr int64_t kLargestRadix = 31;
};

enum class ScanOp : uint8_t { sum, product, linear };

/// Along `dim`, result[i] = factors[i] result[i - 1] + terms[i]. The operands are contiguous, of one shape, and
/// floating-point or i64. A sum has no factors. A product has no terms, and starts from 1.
struct Scan {
  static constexpr OptionalInput factors{0}, terms{1};
  static constexpr Output result{0};
  std::string_view name;
  ScanOp op;
  int64_t dim;
  bool backwards = false;
  bool operator==(const Scan&) const = default;
};

/// Finds k elements of each row in stable order, from the rank `first` on. NaN is the largest value.
struct Sort {
  static constexpr std::string_view name = "sort";
  static constexpr Input source{0};      // contiguous [rows, n]
  static constexpr Output positions{0};  // contiguous i64 [rows, k]
  bool descending;
  int64_t first = 0;  // a backend may decline any other
  bool operator==(const Sort&) const = default;
};

/// result = alpha a b + beta addend. The leading dimensions and the addend broadcast.
struct Gemm {
  static constexpr std::string_view name = "matmul";
  static constexpr Input a{0};  // [..., m, k], or transposed
  static constexpr Input b{1};  // [..., k, n], or transposed
  static constexpr OptionalInput addend{2};
  static constexpr OptionalInput packed{3};  // a factor as the backend's Packing has prepared it
  static constexpr Output result{0};         // [..., m, n]
  Scalar alpha = 1;
  Scalar beta = 1;
  /// f32 operands stand in for f16 ones, so TF32, which has the same digits, will do.
  bool allows_tf32 = false;
  /// As in BLAS. Views would do, but their tensors and nodes are a sixth of a small step's time outside the kernels.
  bool transposes_a = false, transposes_b = false;
  /// Any operand and the result may be f32 or bf16, and the kernel rounds the factors to bf16 as it reads them. That
  /// spares autocast a copy of the weight and of its gradient. It is only for a backend that takes_halves().
  bool in_bf16 = false;
  bool operator==(const Gemm&) const = default;
};

/// The numbers that the blocks of quantized_blocks.hpp stand for.
struct Dequantize {
  static constexpr std::string_view name = "dequantize";
  static constexpr Input blocks{0};          // [rows, blocks, bytes], of which each row is contiguous
  static constexpr OptionalInput sample{1};  // of the dtype. It is not read, but a frozen step notices its conversion
  static constexpr Output result{0};         // contiguous [rows, columns], which end within the last block
  bool operator==(const Dequantize&) const = default;
};

/// result = source weightᵀ + bias, for a quantized weight. The operands are contiguous, and the others have one dtype.
/// A backend may round the source to 8 bits, with a scale for each 32 values.
struct QuantizedLinear {
  static constexpr std::string_view name = "quantized_linear";
  static constexpr Input source{0};  // [m, in]
  static constexpr Input weight{1};  // [out, blocks, bytes]
  static constexpr OptionalInput bias{2};
  static constexpr Output result{0};  // [m, out]
  /// From [m, out] to [m, in], as for the gradient. It rounds no source.
  bool is_transposed = false;
  bool operator==(const QuantizedLinear&) const = default;
};

enum class ConvPass : uint8_t {
  forward,      // from the input, the weight and the bias, to the output
  input_grad,   // from upstream and the weight, to the input's gradient
  weight_grad,  // from the input and upstream, to the weight's gradient
};

/// Cross-correlation. Weights are dense in their backend's filter_order(), unless its Packing takes any layout.
/// The rest are dense in channels_last_order().
struct Conv {
  static constexpr std::string_view name = "convolution";
  /// Each pass has two of these three. Upstream is the output's gradient.
  static constexpr Input input{0}, weight{1}, upstream{2};
  static constexpr OptionalInput bias{3};
  static constexpr OptionalInput packed{4};  // the weight as the backend's Packing has prepared it
  static constexpr Output result{0};
  ConvPass pass;
  Window window;
  int64_t groups;
  /// Whether a kernel may pick its method by the values. In inference none does, so that its memory is known.
  bool may_skip_zeros = true;
  /// As in Gemm.
  bool allows_tf32 = false;
  bool operator==(const Conv&) const = default;
};

/// The first of tied maxima wins, and the last NaN. The operands are dense in channels_last_order().
struct MaxPool {
  static constexpr std::string_view name = "max_pool";
  static constexpr Input input{0};
  static constexpr Output maxima{0};
  static constexpr OptionalOutput positions{1};  // i32, row-major over the spatial dimensions
  Window window;
  bool operator==(const MaxPool&) const = default;
};

/// Standardizes each row or each column. The operands are contiguous, in f32 or f64. If the backend takes_halves(), any
/// f32 operand may be a half instead.
struct Norm {
  static constexpr Input source{0};                   // [rows, columns]
  static constexpr OptionalInput weight{1}, bias{2};  // [columns]
  static constexpr Output result{0};
  static constexpr Output statistics{1};  // [2, n] in widest_float(): the means and the biased variances
  std::string_view name;
  int64_t dim;  // that the statistics are taken over
  double eps;
  bool centers = true;  // if not, which only rows may ask, the means count as 0
  /// Over columns, the rows may be those of several samples, and neighbouring columns may share their statistics. That
  /// is a group norm of channels-last images. A backend may decline it.
  int64_t samples = 1, group_size = 1;

  bool is_grouped() const { return samples > 1 || group_size > 1; }
  bool operator==(const Norm&) const = default;
};

struct NormGrad {
  static constexpr std::string_view name = "norm_grad";
  static constexpr Input upstream{0}, source{1};
  static constexpr OptionalInput weight{2};
  static constexpr Input statistics{3};
  static constexpr Output source_grad{0}, weight_grad{1}, bias_grad{2};
  Norm norm;
  bool needs_columns = true;  // if not, the last two outputs may stay unwritten
  bool operator==(const NormGrad&) const = default;
};

/// Moves a batch norm's running statistics towards those of a Norm, in place: running += (new - running) momentum.
struct RunningStatistics {
  static constexpr std::string_view name = "running_statistics";
  static constexpr Input statistics{0};  // the outputs follow as further inputs
  static constexpr Output mean{0}, variance{1};
  static constexpr OptionalOutput batches{2};  // i64, which counts the updates
  double momentum;
  double correction;  // from the biased variance to the unbiased one
  bool operator==(const RunningStatistics&) const = default;
};

/// A whole sequence through one cell. The operands are contiguous, in f32 or f64. A state is h, and for an LSTM c
/// beside it. Past a sequence's length, it stays as it was. If the backend takes_halves(), the inputs and the weight
/// may be halves.
struct Recurrent {
  static constexpr std::string_view name = "recurrent";
  static constexpr Input inputs{0};  // projected already: [steps, batch, gates × hidden]
  static constexpr Input weight{1};  // [gates × hidden, hidden]
  static constexpr OptionalInput bias{2};
  static constexpr Input initial{3};               // [batch, width]
  static constexpr OptionalInput lengths{4};       // i64
  static constexpr Output states{0};               // [steps, batch, width]
  static constexpr OptionalOutput activations{1};  // [steps, batch, 4 × hidden]
  Cell cell;
  bool backwards;
  bool in_bf16 = false;  // the products may round their factors to that
  bool operator==(const Recurrent&) const = default;
};

struct RecurrentGrad {
  static constexpr std::string_view name = "recurrent_grad";
  static constexpr Input upstream{0}, weight{1}, initial{2};
  static constexpr OptionalInput lengths{3};
  static constexpr Input states{4};
  static constexpr OptionalInput activations{5};
  static constexpr Output inputs_grad{0};
  static constexpr OptionalOutput hidden_grad{1};  // of h × weightᵀ + bias. Only a GRU's differs from inputs_grad
  static constexpr Output initial_grad{2};
  Recurrent recurrent;
  bool operator==(const RecurrentGrad&) const = default;
};

/// In f32 or f64, or in halves if the backend takes_halves(). The last strides are 1 but for the mask.
/// A query from which the mask hides every key gives zeros.
struct Attention {
  static constexpr std::string_view name = "attention";
  static constexpr Input queries{0};        // [batch, heads, m, d]
  static constexpr Input keys{1};           // [batch, heads, n, d]
  static constexpr Input values{2};         // [batch, heads, n, e]
  static constexpr OptionalInput mask{3};   // which is added to the scores, and broadcasts
  static constexpr OptionalInput seeds{4};  // with dropout: contiguous i64 [batch, heads, m, 1]. See weight_dropout.hpp
  static constexpr Output result{0};        // [batch, heads, m, e]
  double scale;
  bool is_causal;
  int64_t first_query = 0;  // its position among the keys, if it is causal
  double dropout = 0;
  bool operator==(const Attention&) const = default;
};

struct AttentionGrad {
  static constexpr std::string_view name = "attention_grad";
  static constexpr Input upstream{0}, queries{1}, keys{2}, values{3};
  static constexpr OptionalInput mask{4}, seeds{5};
  static constexpr Output queries_grad{0}, keys_grad{1}, values_grad{2};
  Attention attention;
  bool operator==(const AttentionGrad&) const = default;
};

/// Attention in halves, as tensor cores run it. The keys and the values may have fewer heads than the queries, each of
/// which then serves a group of neighbours.
struct FlashAttention {
  static constexpr std::string_view name = Attention::name;
  static constexpr Input queries{0}, keys{1}, values{2};
  /// Finite, and [batch, heads, m, n], of which all but the last may be 1. The largest entry that a query sees is 0.
  static constexpr OptionalInput mask{3};
  static constexpr OptionalInput seed{4};  // i64, from which the backend draws the dropout in a way of its own
  static constexpr Output result{0};
  static constexpr OptionalOutput log_sums{1};  // f32 [batch, heads, m, 1], if it needs a gradient
  Attention attention;                          // from the first position, and without its own dropout
  double dropout;
  bool needs_gradient;
  bool operator==(const FlashAttention&) const = default;
};

struct FlashAttentionGrad {
  static constexpr std::string_view name = AttentionGrad::name;
  // The first five inputs are those of the FlashAttention.
  static constexpr Input result{5}, log_sums{6}, upstream{7};
  static constexpr Output queries_grad{0}, keys_grad{1}, values_grad{2};
  FlashAttention flash;
  bool operator==(const FlashAttentionGrad&) const = default;
};

/// The routines of Linalg that a backend other than the CPU's runs. The matrices are square.
enum class DeviceRoutine : uint8_t { none, with_rule, lu, lu_solve };

/// From batches of matrices to dense ones in column-major order, in f32 or f64. linalg_routines.hpp names the operands.
/// It brings its own kernel for the CPU and its own derivative rule, so that only the programs which call ebb::linalg
/// link LAPACK.
struct Linalg {
  std::string_view name;
  void (*kernel)(const Linalg&, const Operands&, Workspace&);
  void (*rule)(const Linalg&, Backward&);
  DeviceRoutine on_device = DeviceRoutine::none;
  bool upper = false;
  bool unitriangular = false;
  bool transposed = false;
  bool operator==(const Linalg&) const = default;
};

/// This is how code that looks at values takes part in a frozen step. With operands on a GPU it queues work of its own
/// on the stream, which never becomes part of a graph. It may have any operands, and may read its outputs too.
struct HostCode {
  static constexpr Input source{0};
  static constexpr Output result{0};
  std::string_view name;
  std::function<void(const Operands&)> run;
  /// Other processes take part, so a plan must keep the order of these.
  bool is_collective = false;
};

/// Steps that a backend's own pass has joined into one. It brings its kernel, which names the operands.
struct Fusion {
  std::string name;
  std::function<void(const Operands&, Workspace&)> run;
};

/// Updates any number of parameters in place. ParameterUpdate names the operands of each. The hyperparameters and the
/// step counts are tensors, so that a recorded step stays right as they change. They are on the CPU, unless the
/// backend has_graphs(), which leave the host out.
struct OptimizerStep {
  static constexpr std::string_view name = "step";
  static constexpr Input hyperparameters{0};  // f64 Hyperparameters
  std::variant<SgdRule, AdamRule, RmspropRule, AdagradRule> rule;
  bool operator==(const OptimizerStep&) const = default;
};

/// The special members are out of line: a variant's are slow to compile.
struct Primitive : std::variant<Movement, Fill, Copy, Flip, Transfer, Random, Map, Chain, Reduce, Softmax, CrossEntropy,
                                MeanCrossEntropy, MeanCrossEntropyGrad, Gather, Scatter, GatherSum, Nonzero,
                                SortedSearch, Fourier, Scan, Sort, Gemm, Dequantize, QuantizedLinear, Conv, MaxPool,
                                Norm, NormGrad, RunningStatistics, Recurrent, RecurrentGrad, Attention, AttentionGrad,
                                FlashAttention, FlashAttentionGrad, Linalg, HostCode, Fusion, OptimizerStep> {
  using variant::variant;
  Primitive(const Primitive& other);
  Primitive(Primitive&& other) noexcept;
  Primitive& operator=(const Primitive& other);
  Primitive& operator=(Primitive&& other) noexcept;
  ~Primitive();
};

std::string_view name_of(const Primitive& primitive);
/// Null unless it is a Conv or a MaxPool.
const Window* window_of(const Primitive& primitive);

}  // namespace ebb::detail
