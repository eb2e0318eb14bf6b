#include "operations/rows.hpp"

namespace ebb::test {

// clang-format off
std::vector<Operation> loss_rows() {
  using namespace nn;
  return {
    {"cross_entropy", {real({N, 5}), index({N}, 5)}, "F.cross_entropy(a, b)", OP(cross_entropy(a, b))},
    {"cross_entropy_ignore", {real({6, 3}), index({6}, 4)}, "F.cross_entropy(a, b, ignore_index=3)",
     OP(cross_entropy(a, b, {.ignore_index = 3}))},
    {"cross_entropy_sum", {real({N, 9}), index({N}, 9)}, "F.cross_entropy(a, b, reduction='sum')",
     OP(cross_entropy(a, b, {.reduction = Reduction::sum}))},
    {"cross_entropy_image", {real({N, 3, 2, 2}), index({N, 2, 2}, 3)}, "F.cross_entropy(a, b, reduction='none')",
     OP(cross_entropy(a, b, {.reduction = Reduction::none}))},
    {"cross_entropy_one_sample", {real({4}), index({}, 4)}, "F.cross_entropy(a, b)", OP(cross_entropy(a, b))},
    {"linear_cross_entropy", {real({N, 3}), real({5, 3}), index({N}, 5)}, "F.cross_entropy(F.linear(a, b), c)",
     OP(linear_cross_entropy(wide(a), wide(b), c).to(a.dtype())), kFloats},
    {"linear_cross_entropy_rows", {real({6, 3}), real({4, 3}), index({6}, 5)}, "F.cross_entropy(F.linear(a, b, b[:, 0]), c, ignore_index=4, reduction='none')",
     OP(linear_cross_entropy(wide(a), wide(b), c, {wide(b).select(1, 0), 4, Reduction::none}).to(a.dtype())), kFloats},
    {"linear_cross_entropy_sum", {real({6, 3}), real({4, 3}), index({6}, 5)}, "F.cross_entropy(F.linear(a, b, b[:, 0]), c, ignore_index=4, reduction='sum')",
     OP(linear_cross_entropy(wide(a), wide(b), c, {wide(b).select(1, 0), 4, Reduction::sum}).to(a.dtype())), kFloats},
    {"mse_loss", {real({N, 2}), real({N, 2})}, "F.mse_loss(a, b)", OP(mse_loss(a, b))},
    {"mse_loss_sum", {real({N}), real({N})}, "F.mse_loss(a, b, reduction='sum')", OP(mse_loss(a, b, {Reduction::sum}))},
    {"mse_loss_none", {real({N}), real({N})}, "F.mse_loss(a, b, reduction='none')", OP(mse_loss(a, b, {Reduction::none}))},
    {"cross_entropy_weighted", {real({6, 3}), index({6}, 4), index({3}, 5)}, "F.cross_entropy(a, b, c.to(a) + 1, ignore_index=3, label_smoothing=0.2)",
     OP(cross_entropy(a, b, {c + 1, 3, Reduction::mean, 0.2})), kFloats},
    {"cross_entropy_smooth", {real({N, 3, 2}), index({N, 2}, 3)}, "F.cross_entropy(a, b, reduction='none', label_smoothing=0.1)",
     OP(cross_entropy(a, b, {.reduction = Reduction::none, .label_smoothing = 0.1})), kFloats},
    {"cross_entropy_probabilities", {real({N, 3, 2}), positive({N, 3, 2}), index({3}, 5)}, "F.cross_entropy(a, b, c.to(a) + 1, label_smoothing=0.1)",
     OP(cross_entropy(a, b, {.weight = c + 1, .label_smoothing = 0.1})), kFloats},
    {"nll_loss", {real({N, 4}), index({N}, 4)}, "F.nll_loss(a, b)", OP(nll_loss(a, b)), kFloats},
    {"nll_loss_weighted", {real({3, 3, 2}), index({3, 2}, 4), index({3}, 5)}, "F.nll_loss(a, b, c.to(a) + 1, ignore_index=3, reduction='sum')",
     OP(nll_loss(a, b, {c + 1, 3, Reduction::sum})), kFloats},
    {"l1_loss", {real({N, 2}), real({N, 2})}, "F.l1_loss(a, b)", OP(l1_loss(a, b)), kFloats},
    {"huber_loss", {real({N, 2}), real({N, 2})}, "F.huber_loss(a, b, 'none', 1.5)",
     OP(huber_loss(a, b, {Reduction::none, 1.5})), kFloats},
    {"bce_with_logits", {real({N, 2}), positive({N, 2})}, "F.binary_cross_entropy_with_logits(a, b.to(a) / 2)",
     OP(binary_cross_entropy_with_logits(a, b.to(a.dtype()) / 2)), kFloats},
    {"bce_with_logits_weighted", {real({3, 2}), positive({3, 2}), index({2}, 5)}, "F.binary_cross_entropy_with_logits(a, b.to(a) / 2, c.to(a) + 1, reduction='sum', pos_weight=c.to(a) / 2)",
     OP(binary_cross_entropy_with_logits(a, b.to(a.dtype()) / 2, {c + 1, Reduction::sum, c / 2})), kFloats},
    {"kl_div", {real({3, 2}), positive({3, 2})}, "F.kl_div(a, b, reduction='batchmean')",
     OP(kl_div(a, b, {Reduction::batchmean})), kFloats},
    {"kl_div_logs", {real({N, 2}), real({N, 2})}, "F.kl_div(a, b, reduction='none', log_target=True)",
     OP(kl_div(a, b, {Reduction::none, true})), kFloats},
    {"smooth_l1_loss", {real({N, 2}), real({N, 2})}, "F.smooth_l1_loss(a, b, reduction='none', beta=1.5)",
     OP(smooth_l1_loss(a, b, {Reduction::none, 1.5})), kFloats},
    {"bce", {positive({3, 2}), positive({3, 2}), index({2}, 5)}, "F.binary_cross_entropy(a / 4, b.to(a) / 2, c.to(a) + 1)",
     OP(binary_cross_entropy(a / 4, b.to(a.dtype()) / 2, {c.to(a.dtype()) + 1})), kFloats},
    {"cosine_embedding_loss", {real({N, 4}), real({N, 4}), index({N}, 2)}, "F.cosine_embedding_loss(a, b, 2 * c - 1, -0.5, reduction='sum')",
     OP(cosine_embedding_loss(a, b, 2 * c - 1, {-0.5, Reduction::sum})), kFloats},
    {"triplet_margin_loss", {real({N, 4}), real({N, 4}), real({N, 4})}, "F.triplet_margin_loss(a, b, c, 2, swap=True, reduction='none')",
     OP(triplet_margin_loss(a, b, c, {.margin = 2, .swap = true, .reduction = Reduction::none})), kFloats},
    {"ctc_loss", {real({6, 3, 3}), index({3, 3}, 2), index({3}, 4)}, "F.ctc_loss(a.log_softmax(-1), b + 1, c + 3, c)",
     OP(ctc_loss(log_softmax(wide(a), -1), b + 1, c + 3, c).to(a.dtype())), kFloats},
    {"ctc_loss_joined", {real({4, 3, 4}), index({6}, 3)},
     "F.ctc_loss(a.log_softmax(-1), b, torch.tensor([4, 1, 2]), torch.tensor([2, 3, 1]), 3, 'none', True)",
     OP(ctc_loss(log_softmax(wide(a), -1), b, tensor({4, 1, 2}), tensor({2, 3, 1}), {3, Reduction::none, true}).to(a.dtype())), kFloats, true},
    {"normalize", {real({N, 4})}, "F.normalize(a, 3)", OP(normalize(a, {3}))},
    {"cosine_similarity", {real({N, 1, 3}), real({2, 3})}, "F.cosine_similarity(a, b, -1)", OP(cosine_similarity(a, b, {-1}))},
    {"pairwise_distance", {real({N, 3}), real({3})}, "F.pairwise_distance(a, b, 1)", OP(pairwise_distance(a, b, {1})), kFloats},
    {"cdist", {real({2, N, 3}), real({4, 3})}, "torch.cdist(a, b, 1)", OP(cdist(a, b, 1))},
    {"cdist_many", {real({N, 2}), positive({26, 2})}, "torch.cdist(a, b)", OP(cdist(a, b))},
  };
}
// clang-format on

}  // namespace ebb::test
