#include <ebb/nn/rotary.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>

namespace ebb::nn {

using namespace detail;

Tensor rotary_embedding(const Tensor& input, const Tensor& positions, const RotaryOptions& options) {
  constexpr std::string_view kName = "rotary_embedding";
  check_floating_point(kName, input.dtype());
  check(input.dim() >= 2 && (input.size(-1) % 2 == 0 || options.frequencies.defined()), kName,
        "expected [..., length, features] with an even number of features, got shape ", input.shape());
  check(options.theta > 0, kName, "theta must be positive, got ", options.theta);
  const int64_t features = input.size(-1);
  const Tensor frequencies = options.frequencies.defined()
                                 ? options.frequencies
                                 : pow(options.theta, arange(0, features, 2, {DType::f64}) / -features);
  const int64_t turned = 2 * frequencies.numel();
  check(frequencies.dim() == 1 && turned <= features, kName, "frequencies of shape ", frequencies.shape(),
        " do not fit ", features, " features");
  const Tensor x = input.to(widened(input.dtype()));
  const auto beside_x = [&](const Tensor& other) { return other.to(x.dtype()).to(x.device()); };
  const Tensor places = beside_x(positions.defined() ? positions : arange(input.size(-2))).unsqueeze(-1);
  check(broadcasts_to(places.shape(), x.shape()), kName, "positions of shape ", places.squeeze(-1).shape(),
        " do not fit shape ", x.shape());
  const Tensor angles = places * beside_x(frequencies);
  const Tensor cosines = cos(angles);
  const Tensor sines = sin(angles);

  const Tensor a = options.interleaved ? x.slice(-1, 0, turned, 2) : x.slice(-1, 0, turned / 2);
  const Tensor b = options.interleaved ? x.slice(-1, 1, turned, 2) : x.slice(-1, turned / 2, turned);
  Tensors parts{addcmul(a * cosines, b, -sines), addcmul(a * sines, b, cosines)};
  if (options.interleaved) parts = {stack(parts, -1).flatten(-2)};
  if (turned < features) parts.push_back(x.slice(-1, turned));
  return (parts.size() > 1 ? cat(parts, -1) : parts[0]).to(input.dtype());
}

}  // namespace ebb::nn
