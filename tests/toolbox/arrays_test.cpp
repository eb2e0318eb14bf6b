#include <cmath>
#include <complex>

#include "toolbox/answers.hpp"

namespace ebb::test {
namespace {

using namespace std::complex_literals;

Tensor longs(std::initializer_list<int64_t> values) { return tensor(values); }

TEST(Patterns, MatchSciPy) {
  const Answers is{"patterns"};
  EXPECT_MATCHES(hilbert(4, {DType::f64}), is["hilbert"]);
  EXPECT_MATCHES(vander(is["y"], {.N = 3, .increasing = true}), is["vander"], kTight);
  EXPECT_MATCHES(toeplitz(is["x"], is["y"]), is["toeplitz"]);
  EXPECT_MATCHES(toeplitz(is["y"]), is["symmetric"]);
  EXPECT_MATCHES(hankel(is["y"], is["x"]), is["hankel"]);
  EXPECT_MATCHES(hankel(is["y"]), is["cornered"]);
  EXPECT_MATCHES(circulant(is["y"]), is["circulant"]);
  EXPECT_MATCHES(kron(is["counts"], is["y"]), is["kron"]);
  EXPECT_MATCHES(eye(5, 2, {DType::f64}), is["eye"]);
  EXPECT_MATCHES(eye(2, 5, {DType::f64}), flipped(is["eye"]));
  EXPECT_MATCHES(logspace(-1, 3, 5, {.base = 2, .dtype = DType::f64}), is["logspace"], kTight);
  EXPECT_MATCHES(vander(tensor({-2, 0})), tensor({{-2, 1}, {0, 1}}, {DType::i64}));
  for (const Tensor& none :
       {hilbert(0), toeplitz(ones({0})), hankel(ones({0})), circulant(ones({0})), vander(ones({0}))})
    EXPECT_EQ(none.shape(), (Shape{0, 0}));
}

TEST(Signals, MatchNumPyInEachModeAndOrder) {
  for (const auto& [prefix, mode] :
       {std::pair("full/", Overlap::full), {"same/", Overlap::same}, {"valid/", Overlap::valid}}) {
    for (const std::string name : {"long", "short", "odd", "even"}) {
      const Answers is{prefix + name};
      EXPECT_MATCHES(convolve(is["a"], is["v"], {mode}), is["convolve"], kTight) << is.prefix;
      EXPECT_MATCHES(correlate(is["a"], is["v"], {mode}), is["correlate"], kTight) << is.prefix;
    }
  }
  EXPECT_MATCHES(convolve(tensor({1, 2}), tensor({1, 3})), tensor({1, 5, 6}));
  EXPECT_MATCHES(convolve(tensor({1.F, 2.F, 3.F}), tensor({1.F, NAN, 3.F})), tensor({1.F, NAN, NAN, NAN, 9.F}));
  const Tensor tenths = full({30'000}, 0.1F);
  EXPECT_MATCHES(correlate(tenths, tenths), tensor({300.F}), 1e-6);
  EXPECT_MATCHES(correlate(arange(500), arange(200)), arange(301) * 19'900 + 2'646'700);
  EXPECT_REFUSED(convolve(ones({0}), ones({2})), "two vectors with elements");
}

TEST(Sets, MatchNumPy) {
  const Answers is{"sets"};
  const auto [values, indices, inverse, counts] = unique_all(is["a"]);
  EXPECT_MATCHES(values, is["values"]);
  EXPECT_MATCHES(indices, is["indices"]);
  EXPECT_MATCHES(inverse, is["inverse_indices"]);
  EXPECT_MATCHES(counts, is["counts"]);
  EXPECT_MATCHES(unique(is["rows"], {.dim = 0}), is["distinct_rows"]);
  EXPECT_MATCHES(unique_all(flipped(is["rows"]), {.dim = -1}).inverse_indices, is["row_inverse"]);
  EXPECT_MATCHES(union1d(is["a"], is["b"]), is["union"]);
  EXPECT_MATCHES(intersect1d(is["a"], is["b"]), is["intersection"]);
  EXPECT_MATCHES(setdiff1d(is["a"], is["b"]), is["difference"]);
  EXPECT_MATCHES(bincount(is["b"]), is["bincount"]);
}

TEST(Sets, AtTheirEdges) {
  const Tensor odd = tensor({NAN, 1.F, -0.F, 0.F, NAN, INFINITY});
  EXPECT_MATCHES(unique(odd), tensor({0.F, 1.F, INFINITY, NAN, NAN}));
  EXPECT_MATCHES(searchsorted(unique(odd), odd), longs({3, 1, 0, 0, 3, 2}));
  EXPECT_MATCHES(searchsorted(unique(odd), odd, {.right = true}), longs({5, 2, 1, 1, 5, 3}));
  EXPECT_MATCHES(intersect1d(odd, odd), tensor({0.F, 1.F, INFINITY}));
  EXPECT_EQ(searchsorted(arange(3, {DType::u8}), 257).item<int>(), 3);
  EXPECT_EQ(searchsorted(longs({1 << 30, (1 << 30) + 1}), (1 << 30) + 0.5).item<int>(), 1);
  EXPECT_EQ(unique_all(ones({0, 2})).inverse_indices.shape(), (Shape{0, 2}));
  EXPECT_MATCHES(setdiff1d(tensor(4), ones({0})), tensor({4}));
  EXPECT_REFUSED(bincount(tensor({1, -1})), "must be from 0");
}

TEST(Ranks, MatchNumPy) {
  const Answers is{"ranks"};
  using enum QuantileInterpolation;
  for (const auto& [name, how] : {std::pair("linear", linear),
                                  {"lower", lower},
                                  {"higher", higher},
                                  {"nearest", nearest},
                                  {"midpoint", midpoint}})
    EXPECT_MATCHES(quantile(is["sample"].reshape({4, 10, 5}), is["q"], {.dim = 1, .interpolation = how}), is[name],
                   kTight)
        << name;
  EXPECT_MATCHES(histogram(is["sample"], 7).hist, is["hist"]);
  EXPECT_MATCHES(histogram(is["sample"], is["edges"], {.weight = is["weights"]}).hist, is["between"], kTight);
  EXPECT_MATCHES(histogram(is["sample"], 4, {.range = {{-1, 1}}, .density = true}).hist, is["density"], kTight);
}

TEST(Ranks, AtTheirEdges) {
  const Tensor gap = tensor({1.F, NAN, 2.F, 3.F});
  EXPECT_MATCHES(stack({median(gap), median(gap, 0).values, quantile(gap, 0.1)}), full({3}, NAN));
  EXPECT_MATCHES(median(tensor({4, 1, 3, 2})), tensor(2));
  const Tensor tied = variable(tensor({2., 2., 5.}));
  median(tied).backward();
  EXPECT_MATCHES(tied.grad(), tensor({0.5, 0.5, 0.}));
  EXPECT_MATCHES(quantile(tensor({1.F, INFINITY}), 1), tensor(INFINITY));
  for (const auto how : {QuantileInterpolation::lower, QuantileInterpolation::higher})
    EXPECT_MATCHES(quantile(linspace(0, 10, 11), tensor({0.1F, 0.7F}), {.interpolation = how}), tensor({1.F, 7.F}));
  EXPECT_MATCHES(quantile(tensor({-INFINITY, 1.F, INFINITY, INFINITY}), tensor({0.1, 0.9})),
                 tensor({-INFINITY, INFINITY}));
  EXPECT_MATCHES(histogram(tensor({0.7F}), tensor({0., 0.7, 1.})).hist, tensor({1., 0.}));
  EXPECT_REFUSED(histogram(full({3}, 1e8F), 2), "too narrow for f32");
  EXPECT_REFUSED(quantile(gap, 50), "q must be from 0 to 1");
  EXPECT_REFUSED(histogram(gap, 2), "give a finite {.range}");
  EXPECT_MATCHES(histogram(gap, 2, {.range = {{1, 3}}}).hist, tensor({1.F, 2.F}));
  EXPECT_MATCHES(histogram(tensor({3, 3}), 2).bin_edges, tensor({2.5, 3., 3.5}));
  EXPECT_REFUSED(histogram(gap, tensor({2.F, 1.F})), "must ascend");
}

TEST(Einsum, AgreesWithItsDefinitionOnRandomEquations) {
  manual_seed(0);
  const auto roll_die = [](int64_t sides) { return randint(0, sides, {}).item<int64_t>(); };
  for (int trial = 0; trial < 300; ++trial) {
    const Shape sizes(randint(0, 4, {4}).to_vector<int64_t>());
    Tensors axes;
    for (const int64_t size : sizes) axes.push_back(arange(trial % 5 == 0 ? size : size + 1));
    const Tensors grids = meshgrid(axes);
    Tensor products = ones_like(grids[0]);
    std::string equation = "abcd";
    Tensors operands{products};
    for (int64_t count = roll_die(4); count >= 0; --count) {
      Shape shape;
      Tensor position = zeros_like(grids[0]);
      equation += ',';
      for (int64_t rank = roll_die(4); rank > 0; --rank) {
        const auto label = static_cast<size_t>(roll_die(4));
        equation += static_cast<char>('a' + label);
        shape.push_back(axes[label].numel());
        position = position * shape[-1] + grids[label];
      }
      operands.push_back(randint(-3, 4, shape));
      products = products * index_select(operands.back().flatten(), 0, position.flatten()).reshape(position.shape());
    }
    const Dims order(randperm(4).to_vector<int64_t>());
    const int64_t kept = roll_die(4);
    equation += "->";
    for (int64_t i = 0; i < kept; ++i) equation += static_cast<char>('a' + order[i]);
    EXPECT_MATCHES(einsum(equation, operands), sum(products.permute(order).flatten(kept), -1)) << equation;
  }
}

TEST(Einsum, MakesNoLargeTemporary) {
  const Tensor wide = ones({2, 300});
  int64_t largest = 0;
  const TraceHook hook({}, [&](const TraceEvent& event) {
    for (const Tensor& output : event.outputs) largest = std::max(largest, output.numel());
  });
  EXPECT_MATCHES(einsum("ai,aj,bj,bi", {wide, wide, wide, wide}), tensor(360'000.F));
  EXPECT_LE(largest, 600);
}

TEST(Einsum, TakesOperandsOfTheHighestRank) {
  const Tensor a = draw({2, 2, 2, 2, 2, 2, 2, 2});
  EXPECT_MATCHES(einsum("...h,...h->...", {a, a}), sum(a * a, -1), kTight);
}

TEST(Einsum, BadEquationsAreNamed) {
  const Tensor a = ones({2, 3});
  EXPECT_REFUSED(einsum("ij,jk", {a}), "is for 2 operands, got 1");
  EXPECT_REFUSED(einsum("ij,jk", {a, a}), "\"j\" has size 2 in operand 1 of shape [2, 3], and 3 in an earlier one");
  EXPECT_REFUSED(einsum("ii", {a}), "\"i\" repeats in operand 0");
  EXPECT_REFUSED(einsum("i", {a}), "does not fit operand 0");
  EXPECT_REFUSED(einsum("i1", {a}), "must be letters");
  EXPECT_REFUSED(einsum("......", {a}), "at most one");
  EXPECT_REFUSED(einsum("ij->k", {a}), "is in no operand");
  EXPECT_REFUSED(einsum("ij->ii", {a}), "repeats in the result");
}

TEST(Complex, MatchesNumPy) {
  const Answers is{"complex"};
  for (const auto& [dtype, tolerance] : {std::pair(DType::c128, kTight), {DType::c64, kTightF32}}) {
    const Tensor z = is["z"].to(dtype);
    const Tensor w = is["w"].to(dtype);
    const StateDict results{{"arithmetic", (z + w) * (2 - z) / w - 1i * conj(z)},
                            {"abs", abs(z)},
                            {"angle", angle(z)},
                            {"exp", exp(z)},
                            {"log", log(z)},
                            {"pow", pow(z, w)},
                            {"cube", pow(z, -3)},
                            {"sum", sum(z, 0)},
                            {"mean", mean(z)},
                            {"cumsum", cumsum(z, 1)},
                            {"matmul", matmul(z, flipped(w))},
                            {"addmm", addmm(z, z, w, {.beta = 2, .alpha = 3})},
                            {"einsum", einsum("ii,jk,ij->k", {z, w, z})},
                            {"correlate", correlate(z[0].slice(0, 0, 2), w[0], {Overlap::full})},
                            {"toeplitz", toeplitz(z[0])},
                            {"z", polar(abs(z), angle(z))}};
    for (const auto& [name, result] : results)
      EXPECT_MATCHES(result, is[name].to(is_complex(is[name].dtype()) ? dtype : real(z).dtype()), tolerance) << name;
  }
  const Tensor& edges = is["edges"];
  EXPECT_MATCHES(sqrt(edges), is["edge_sqrt"], kTight);
  EXPECT_MATCHES(abs(edges), is["edge_abs"], kTight);
  EXPECT_MATCHES(edges.slice(0, 1) / conj(edges.slice(0, 1)), is["edge_ratio"], kTight);
}

TEST(Complex, IsATensorLikeAnyOther) {
  const Tensor z = tensor({1.F + 2if, 3.F - 1if});
  EXPECT_EQ(to_string(z), "tensor([1.+2.j, 3.-1.j], dtype=c64)");
  EXPECT_EQ((z * ones({1}, {DType::f64})).dtype(), DType::c128);
  EXPECT_EQ((ones({2}) * 1i).dtype(), DType::c64);
  z *= z;
  imag(z)[1] = 7;
  EXPECT_EQ(z.to_vector<std::complex<double>>(), (std::vector{-3. + 4i, 8. + 7i}));
  EXPECT_EQ(z[0].item<std::complex<float>>(), -3.F + 4if);
  EXPECT_TRUE(allclose(z, z + 1e-7) && !allclose(z, conj(z)) && !equal(z, conj(z)));
  EXPECT_MATCHES(isfinite(complex(ones({2}), tensor({INFINITY, 0.F}))), tensor({false, true}));
  EXPECT_MATCHES(masked_fill(z, tensor({true, false}), 0.5), tensor({0.5F + 0if, 8.F + 7if}));
  const auto f = [](const Tensor& x) { return sum(exp(x / 9) * flip(x, 0)) + x; };
  const auto step = capture(f);
  for (const int scale : {1, 2, 3}) EXPECT_MATCHES(step(z * scale), f(z * scale));
  EXPECT_EQ(step.stats().replays, 2);
}

TEST(Complex, LosesNoPart) {
  const Tensor z = ones({2}, {DType::c64});
  const Tensor x = variable(ones({2}));
  EXPECT_REFUSED(variable(z), "cannot be complex");
  EXPECT_REFUSED(sum(x * z).backward(), "take its real() or abs()");
  EXPECT_REFUSED(z.to(DType::f32), "would lose the imaginary part");
  EXPECT_REFUSED(z[0].item<int>(), "would lose the imaginary part");
  EXPECT_REFUSED(z[0].item<double>(), "would lose the imaginary part");
  EXPECT_REFUSED(x.detach() += z, "cannot write a result of c64");
  EXPECT_REFUSED(max(z), "no order");
  EXPECT_REFUSED(floor(z), "floor: not defined for complex tensors");
  EXPECT_REFUSED(save_safetensors(TemporaryFolder().path() / "z", {{"z", z.to(DType::c128)}}), "use save_npz()");
}

}  // namespace
}  // namespace ebb::test
