#include <algorithm>
#include <ebb/autograd/detail/in_place.hpp>
#include <ebb/autograd/detail/node.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::detail {
namespace {

/// Where a view lies in its base, and so where its gradient lies in a gradient that has the base's strides.
class Region {
 public:
  Region(const Tensor& view, const Tensor& base)
      : base_(array(base)),
        view_(array(view)),
        offset_((view_.address.offset - base_.address.offset) / element_size(base_.dtype)) {
    for (int64_t dim = 0; dim < view_.rank(); ++dim) {
      if (view_.strides[dim] != 0 || view_.shape[dim] <= 1) continue;
      view_.shape[dim] = 1;
      repeated_.push_back(dim);
    }
  }

  bool is_whole() const { return offset_ == 0 && same_geometry(view_, base_); }
  bool covers_base() const { return view_.numel() == base_.numel(); }
  bool fits(const Tensor& total) const { return same_layout(base_.shape, base_.strides, total.strides()); }

  /// An uninitialized tensor that fits, with the dtype and device of `gradient`.
  Tensor allocate_total(const Tensor& gradient) const {
    const int64_t span = Extent(base_).bytes() / element_size(base_.dtype);
    Tensor total = allocate({span}, gradient.dtype(), gradient.device());
    impl(total).array = {{}, gradient.dtype(), base_.shape, base_.strides};
    return total;
  }

  /// A differentiable view, in which each element appears once.
  Tensor part_of(const Tensor& total) const {
    Tensor part = make_view({array(total).address_at(offset_), total.dtype(), view_.shape, view_.strides}, total);
    if (is_recorded({total})) renew_view(part);
    return part;
  }

  /// The view's gradient in the shape of that part.
  Tensor summed(const Tensor& gradient) const {
    return repeated_.empty() ? gradient : sum(gradient, repeated_, {.keepdim = true});
  }

 private:
  Array base_, view_;
  int64_t offset_;
  Dims repeated_;
};

/// A view that was made before the last recorded write to its base.
class RenewedView final : public Node {
 public:
  RenewedView(const Tensor& view, const Tensor& base) : region_(view, base) { add_input(base, false); }
  void connect(const Tensor& view) { add_output(view, false); }

  std::string name() const override { return "view"; }

  void differentiate(std::span<const Tensor> upstream, const std::vector<bool>& /*wanted*/,
                     Tensors& gradients) override {
    gradients[0] = region_.allocate_total(upstream[0]).fill_(0);
    region_.part_of(gradients[0]).copy_(region_.summed(upstream[0]));
  }

  bool add_gradient_to(const Tensor& total, const Tensor& upstream) override {
    if (region_.fits(total)) region_.part_of(total) += region_.summed(upstream);
    return region_.fits(total);
  }

 private:
  Region region_;
};

/// The base as it was, with new values in a region.
class Overwrite final : public Node {
 public:
  Overwrite(const Tensor& base, const Tensor& written, bool follows_old_values)
      : region_(written, base), replaces_base_(follows_old_values && region_.covers_base()) {
    add_input(base, false);
    add_input(written, false);
  }
  void connect(const Tensor& base) { add_output(base, false); }

  std::string name() const override { return "write"; }

  void differentiate(std::span<const Tensor> upstream, const std::vector<bool>& wanted, Tensors& gradients) override {
    const Tensor& g = upstream[0];
    if (region_.is_whole()) {
      if (wanted[kBase]) gradients[kBase] = zeros_like(g);
      gradients[kWritten] = g;
      return;
    }
    if (replaces_base_ && region_.fits(g)) {
      gradients[kWritten] = region_.part_of(g);
      return;
    }
    // Passing the same gradient on keeps a loop over `out[t] = y` linear.
    const bool reuses = is_disposable(g) && region_.fits(g);
    const Tensor total = reuses ? g : region_.allocate_total(g).copy_(g);
    const Tensor part = region_.part_of(total);
    if (wanted[kWritten]) gradients[kWritten] = part.clone();
    if (!wanted[kBase]) return;
    part.fill_(0);
    gradients[kBase] = total;
  }

 private:
  static constexpr size_t kBase = 0, kWritten = 1;

  Region region_;
  bool replaces_base_;  // all of the old values get their gradient through the written ones
};

}  // namespace

void record_write(const Tensor& target, const Tensor& written, bool follows_old_values) {
  if (!is_view(target)) impl(target).base = Tensor();
  const Tensor& base = base_of(target);
  if (follows_old_values && !is_view(target)) {
    attach(base, edge_of(written));
  } else {
    make_small<Overwrite>(base, written, follows_old_values)->connect(base);
  }
  ++impl(base).recorded_writes;
}

void renew_view(const Tensor& view) {
  impl(view).recorded_writes = impl(impl(view).base).recorded_writes;
  if (is_view(view)) make_small<RenewedView>(view, base_of(view))->connect(view);
}

void mark_aliases(const Tensors& outputs, const Tensors& inputs) {
  for (const Tensor& output : outputs) {
    if (!output.defined()) continue;
    const auto shares = [&](const Tensor& other) {
      return other.defined() && impl(other).storage == impl(output).storage;
    };
    impl(output).is_unlinked_alias = std::ranges::any_of(inputs, shares) || std::ranges::count_if(outputs, shares) > 1;
  }
}

}  // namespace ebb::detail
