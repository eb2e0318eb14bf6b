#include <ebb/tensor/graph/primitive_nodes.hpp>

namespace ebb::detail {
namespace {

TracedNode named(std::string_view op, TracedAttributes attributes = {}) {
  return {.op = std::string(op), .attributes = std::move(attributes)};
}

template <class Enum, size_t kCount>
std::string_view word_for(Enum value, const std::array<const char*, kCount>& words) {
  return words.at(static_cast<size_t>(value));
}

struct Description {
  Dims listed(const DimSet& set) const {
    Dims dims;
    for (int64_t dim = 0; dim < call.inputs[0].dim(); ++dim) {
      if (set.contains(dim)) dims.push_back(dim);
    }
    return dims;
  }

  TracedNode operator()(const Movement& movement) const {
    if (const auto* permute = std::get_if<Permute>(&movement.how)) return named("permute", {{"dims", permute->dims}});
    if (const auto* line = std::get_if<Diagonal>(&movement.how)) return named("diagonal", {{"offset", line->offset}});
    return named(std::holds_alternative<Expand>(movement.how) ? "expand" : "reshape");
  }
  TracedNode operator()(const Fill& fill) const { return named("full", {{"value", fill.value}}); }
  TracedNode operator()(const Flip& flip) const { return named(Flip::name, {{"dims", listed(flip.dims)}}); }
  TracedNode operator()(const Random& random) const {
    return named(word_for(random.distribution, std::array{"rand", "randn", "randint"}),
                 {{"low", random.low}, {"high", random.high}});
  }
  TracedNode operator()(const Map& map) const { return named(info(map.op).name, {{"constant", map.constant}}); }
  TracedNode operator()(const Reduce& reduce) const {
    return named(word_for(reduce.op, std::array{"sum", "mean", "amax", "amin", "argmax", "argmin", "asum",
                                                "sum_squares", "mean_square", "prod"}),
                 {{"dims", listed(reduce.dims)}});
  }
  TracedNode operator()(const CrossEntropy& loss) const {
    return named(CrossEntropy::name, {{"ignore_index", loss.ignore_index}});
  }
  TracedNode operator()(const MeanCrossEntropy& loss) const { return (*this)(CrossEntropy{loss.ignore_index}); }
  TracedNode operator()(const Gather& gather) const { return named("gather", {{"dim", gather.dim}}); }
  TracedNode operator()(const Scatter& scatter) const {
    return named("scatter", {{"dim", scatter.dim},
                             {"reduce", word_for(scatter.op, std::array{"add", "none", "mul", "max", "min"})}});
  }
  TracedNode operator()(const SortedSearch& search) const {
    return named(SortedSearch::name, {{"right", search.counts_equals}});
  }
  TracedNode operator()(const Scan& scan) const {
    return named(word_for(scan.op, std::array{"cumsum", "cumprod", "linear_scan"}),
                 {{"dim", scan.dim}, {"reverse", scan.backwards}});
  }
  TracedNode operator()(const Sort& sort) const { return named("argsort", {{"descending", sort.descending}}); }
  TracedNode operator()(const Gemm& gemm) const {
    return named(Gemm::name, {{"alpha", gemm.alpha},
                              {"beta", gemm.beta},
                              {"transposes_a", gemm.transposes_a},
                              {"transposes_b", gemm.transposes_b}});
  }
  TracedNode operator()(const auto& /*other*/) const { return named(name_of(call.primitive)); }

  const Call& call;
};

}  // namespace

TracedNode node_for(const Call& call) {
  return std::visit(Description{call}, static_cast<const Primitive::variant&>(call.primitive));
}

bool is_composed_in_graphs(const Primitive& primitive) {
  return std::holds_alternative<Norm>(primitive) || std::holds_alternative<GatherSum>(primitive) ||
         std::holds_alternative<Sort>(primitive);
}

}  // namespace ebb::detail
