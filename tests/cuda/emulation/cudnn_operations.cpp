// The operations of cuDNN's graphs, by their definitions.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "cuda/emulation/cudnn_record.hpp"
#include "cuda/emulation/numbers.hpp"

namespace ebb::emulation {
namespace {

/// A tensor's elements, in row-major order.
using Values = std::vector<double>;
using Sizes = std::vector<int64_t>;

/// Where a position of `shape` lies in `smaller`, each of whose elements stands for a group of neighbours.
size_t grouped(int64_t position, const Sizes& shape, const Sizes& smaller) {
  int64_t index = 0;
  int64_t stride = 1;
  for (size_t dim = 4; dim-- > 0; position /= shape[dim], stride *= smaller[dim])
    index += position % shape[dim] / (shape[dim] / smaller[dim]) * stride;
  return static_cast<size_t>(index);
}

double rounded(double value, DType dtype) {
  return detail::visit_dtype(dtype, [&]<class T>(T) { return detail::convert<double>(detail::convert<T>(value)); });
}

double pointwise(cudnnPointwiseMode_t mode, double x, double b, double t, const Habits& habits) {
  switch (mode) {
    case CUDNN_POINTWISE_IDENTITY: return x;
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_CMP_LT: return x < b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_LOGICAL_AND: return x != 0 && b != 0 ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: require(mode == CUDNN_POINTWISE_RELU_FWD, "it knows the pointwise operation");
  }
  return x > 0 || (std::isnan(x) && !habits.drops_nan_in_relu) ? x : 0;
}

/// Calls `visit(input, weight, output)` with the positions of each product in one row of the output.
template <class Visit>
void for_each_product(const ConvolutionParts& conv, int64_t n, int64_t row, const Visit& visit) {
  const Sizes padding = conv.settings->list<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const Sizes stride = conv.settings->list<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const Sizes dilation = conv.settings->list<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  const int64_t* in = conv.tensors[0].shape.data();
  const int64_t* filter = conv.tensors[1].shape.data();
  const int64_t* out = conv.tensors[2].shape.data();
  const int64_t taps = filter[2] * filter[3];
  const int64_t filters_per_group = filter[0] / (in[1] / filter[1]);
  for (int64_t column = 0; column < out[3]; ++column) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t y = row * stride[0] - padding[0] + tap / filter[3] * dilation[0];
      const int64_t x = column * stride[1] - padding[1] + tap % filter[3] * dilation[1];
      if (y < 0 || y >= in[2] || x < 0 || x >= in[3]) continue;
      for (int64_t k = 0; k < filter[0]; ++k) {
        const int64_t first_channel = n * in[1] + k / filters_per_group * filter[1];
        const int64_t result = ((n * out[1] + k) * out[2] + row) * out[3] + column;
        for (int64_t c = 0; c < filter[1]; ++c)
          visit(std::array{((first_channel + c) * in[2] + y) * in[3] + x, (k * filter[1] + c) * taps + tap, result});
      }
    }
  }
}

class Evaluation {
 public:
  Evaluation(const std::map<int64_t, void*>& addresses, const Habits& habits)
      : addresses_(addresses), habits_(habits) {}

  void run(const Record& operation) {
    switch (operation.type) {
      case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return map(operation);
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: return reduce(operation);
      case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: return reshape(operation);
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return multiply(operation);
      case CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR: return draw(operation);
      default: return convolve(ConvolutionParts::of(operation));
    }
  }

 private:
  const Values& read(const DnnTensor& tensor) {
    const auto [found, is_new] = values_.try_emplace(tensor.id);
    if (!is_new) return found->second;
    require(!tensor.is_virtual, "a virtual tensor is written before it is read");
    const Numbers stored{addresses_.at(tensor.id), tensor.dtype()};
    for (int64_t i = 0; i < tensor.count(); ++i) found->second.push_back(stored.get(tensor.offset(i)));
    return found->second;
  }

  void write(const DnnTensor& tensor, Values values) {
    for (int64_t i = 0; double& value : values) {
      value = rounded(value, tensor.dtype());
      if (!tensor.is_virtual) Numbers{addresses_.at(tensor.id), tensor.dtype()}.set(tensor.offset(i++), value);
    }
    require(values_.emplace(tensor.id, std::move(values)).second, "a tensor is written once");
  }

  /// Zeros if the operation lacks it.
  Values broadcast(const Record& operation, Record::Name name, const DnnTensor& result) {
    Values all(static_cast<size_t>(result.count()));
    if (!operation.has(name)) return all;
    const DnnTensor source(operation.part(name));
    for (size_t dim = 0; dim < 4; ++dim)
      require(source.shape[dim] == 1 || source.shape[dim] == result.shape[dim], "an operand broadcasts");
    const Values& values = read(source);
    for (int64_t i = 0; double& value : all) value = values[grouped(i++, result.shape, source.shape)];
    return all;
  }

  void map(const Record& operation) {
    const Record& settings = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const auto mode = settings.get<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    const DnnTensor result(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
    Values x = broadcast(operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, result);
    if (mode == CUDNN_POINTWISE_GEN_INDEX) {
      const auto axis = settings.get<size_t>(CUDNN_ATTR_POINTWISE_AXIS);
      Sizes line(4, 1);
      line.at(axis) = result.shape[axis];
      for (int64_t i = 0; double& value : x) value = static_cast<double>(grouped(i++, result.shape, line));
    } else {
      const Values b = broadcast(operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, result);
      const Values t = broadcast(operation, CUDNN_ATTR_OPERATION_POINTWISE_TDESC, result);
      for (size_t i = 0; i < x.size(); ++i) x[i] = pointwise(mode, x[i], b[i], t[i], habits_);
    }
    write(result, std::move(x));
  }

  void reduce(const Record& operation) {
    const bool adds =
        operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC).get<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR) ==
        CUDNN_REDUCE_TENSOR_ADD;
    const DnnTensor source(operation.part(CUDNN_ATTR_OPERATION_REDUCTION_XDESC));
    const DnnTensor result(operation.part(CUDNN_ATTR_OPERATION_REDUCTION_YDESC));
    Values totals(static_cast<size_t>(result.count()), adds ? 0 : -HUGE_VAL);
    for (int64_t i = 0; const double value : read(source)) {
      double& total = totals[grouped(i++, source.shape, result.shape)];
      total = adds ? total + value : std::max(total, value);
    }
    write(result, std::move(totals));
  }

  /// Another view of the same memory.
  void reshape(const Record& operation) {
    const DnnTensor source(operation.part(CUDNN_ATTR_OPERATION_RESHAPE_XDESC));
    const DnnTensor result(operation.part(CUDNN_ATTR_OPERATION_RESHAPE_YDESC));
    std::map<int64_t, double> memory;
    for (int64_t i = 0; const double value : read(source)) memory[source.offset(i++)] = value;
    Values values(static_cast<size_t>(result.count()));
    for (int64_t i = 0; double& value : values) value = memory.at(result.offset(i++));
    write(result, std::move(values));
  }

  /// Both factors are rounded to the half that one of them has. What lies past a length is 0.
  void multiply(const Record& operation) {
    const DnnTensor a(operation.part(CUDNN_ATTR_OPERATION_MATMUL_ADESC));
    const DnnTensor b(operation.part(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
    const DnnTensor c(operation.part(CUDNN_ATTR_OPERATION_MATMUL_CDESC));
    require(detail::is_half(b.dtype()) && a.shape[3] == b.shape[2], "the factors agree, and the second is of halves");
    const auto length = [&](Record::Name name, int64_t item, int64_t whole) {
      if (!operation.has(name)) return whole;
      return static_cast<int64_t>(read(DnnTensor(operation.part(name))).at(static_cast<size_t>(item / c.shape[1])));
    };
    Values rows = read(a);
    for (double& value : rows) value = rounded(value, b.dtype());
    Values products(static_cast<size_t>(c.count()));
    for (int64_t item = 0; item < c.shape[0] * c.shape[1]; ++item) {
      const double* first = rows.data() + item * a.shape[2] * a.shape[3];
      const double* second = read(b).data() + item / (c.shape[1] / b.shape[1]) * b.shape[2] * b.shape[3];
      const int64_t m = length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, item, c.shape[2]);
      const int64_t n = length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, item, c.shape[3]);
      const int64_t k = length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, item, a.shape[3]);
      for (int64_t i = 0; i < m; ++i) {
        double* sums = products.data() + (item * c.shape[2] + i) * c.shape[3];
        for (int64_t l = 0; l < k; ++l) {
          for (int64_t j = 0; j < n; ++j) sums[j] += first[i * a.shape[3] + l] * second[l * b.shape[3] + j];
        }
      }
    }
    write(c, std::move(products));
  }

  /// The same seed and offset give the same draws.
  void draw(const Record& operation) {
    const auto word = [&](Record::Name name) {
      return *static_cast<const uint64_t*>(addresses_.at(DnnTensor(operation.part(name)).id));
    };
    std::mt19937_64 engine(word(CUDNN_ATTR_OPERATION_RNG_SEED) + word(CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC));
    std::bernoulli_distribution coin(
        operation.part(CUDNN_ATTR_OPERATION_RNG_DESC).get<double>(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY));
    const DnnTensor result(operation.part(CUDNN_ATTR_OPERATION_RNG_YDESC));
    Values values(static_cast<size_t>(result.count()));
    std::ranges::generate(values, [&] { return coin(engine) ? 1 : 0; });
    write(result, std::move(values));
  }

  void convolve(const ConvolutionParts& conv) {
    const int64_t height = conv.tensors[2].shape[2];
    std::vector<int64_t> rows(static_cast<size_t>(conv.tensors[2].shape[0] * height));
    std::iota(rows.begin(), rows.end(), 0);
    if (habits_.shuffles_sums) std::ranges::shuffle(rows, dice());
    const size_t first = (conv.written + 1) % 3;
    const size_t second = (conv.written + 2) % 3;
    const double* a = read(conv.tensors[first]).data();
    const double* b = read(conv.tensors[second]).data();
    Values result(static_cast<size_t>(conv.tensors[conv.written].count()));
    double* sums = result.data();
    Precision precision = habits_.rounds_to_tf32 ? Precision::tf32 : Precision::f32;
    if (conv.tensors[first].dtype() == DType::f64) precision = Precision::f64;
    for (const int64_t row : rows) {
      for_each_product(conv, row / height, row % height, [&](const std::array<int64_t, 3>& at) {
        sums[at[conv.written]] = multiply_add(a[at[first]], b[at[second]], sums[at[conv.written]], precision);
      });
    }
    write(conv.tensors[conv.written], std::move(result));
  }

  const std::map<int64_t, void*>& addresses_;
  Habits habits_;
  std::map<int64_t, Values> values_;
};

}  // namespace

DType DnnTensor::dtype() const {
  switch (type) {
    case CUDNN_DATA_BOOLEAN: return DType::boolean;
    case CUDNN_DATA_INT32: return DType::i32;
    case CUDNN_DATA_INT64: return DType::i64;
    case CUDNN_DATA_HALF: return DType::f16;
    case CUDNN_DATA_BFLOAT16: return DType::bf16;
    case CUDNN_DATA_FLOAT: return DType::f32;
    default: return DType::f64;
  }
}

int64_t DnnTensor::offset(int64_t position) const {
  int64_t sum = 0;
  for (size_t dim = 4; dim-- > 0; position /= shape[dim]) sum += position % shape[dim] * strides[dim];
  return sum;
}

ConvolutionParts ConvolutionParts::of(const Record& operation) {
  const auto with = [&](Record::Name input, Record::Name weight, Record::Name output, Record::Name settings,
                        size_t written) -> ConvolutionParts {
    return {{DnnTensor(operation.part(input)), DnnTensor(operation.part(weight)), DnnTensor(operation.part(output))},
            &operation.part(settings),
            written};
  };
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 2);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, 0);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                  1);
    default: return {};
  }
}

bool ConvolutionParts::is_valid() const {
  const Sizes& in = tensors[0].shape;
  const Sizes& filter = tensors[1].shape;
  const Sizes& out = tensors[2].shape;
  bool agrees = settings->get<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
                in[0] == out[0] && out[1] == filter[0] && in[1] % filter[1] == 0 &&
                filter[0] % (in[1] / filter[1]) == 0;
  for (size_t axis = 0; axis < 2; ++axis) {
    const auto setting = [&](Record::Name name) { return settings->list<int64_t>(name).at(axis); };
    const int64_t room = in[axis + 2] + setting(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS) +
                         setting(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS) -
                         (filter[axis + 2] - 1) * setting(CUDNN_ATTR_CONVOLUTION_DILATIONS) - 1;
    agrees = agrees && room >= 0 && out[axis + 2] == room / setting(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES) + 1;
  }
  return agrees;
}

void evaluate(const Record& graph, const std::map<int64_t, void*>& addresses, const Habits& habits) {
  Evaluation evaluation(addresses, habits);
  for (const auto& operation : graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) evaluation.run(*operation);
}

}  // namespace ebb::emulation
