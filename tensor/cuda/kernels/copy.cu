#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/cuda/kernels/pack.cuh>
#include <ebb/tensor/cuda/kernels/walk.hpp>

namespace ebb::detail::cuda {
namespace {

template <class T>
struct FillArguments {
  T value;
  T* destination;
  Walk<1> walk;
};

template <class T>
EBB_KERNEL fill_strided(const __grid_constant__ FillArguments<T> fill) {
  for_each_position(fill.walk.count(),
                    [&](int64_t position) { fill.destination[fill.walk.at(position)[0]] = fill.value; });
}

struct CopyArguments {
  Elements source, destination;
  Walk<2> walk;
};

template <class From>
EBB_KERNEL copy_strided(const __grid_constant__ CopyArguments copy) {
  for_each_position(copy.walk.count(), [&](int64_t position) {
    const auto offsets = copy.walk.at(position);
    copy.destination.store(offsets[1], reinterpret_cast<const From*>(copy.source.data)[offsets[0]]);
  });
}

template <class From, class To>
constexpr int kCopyLanes = std::min(kLanes<From>, kLanes<To>);

template <class From, class To>
EBB_KERNEL copy_packed(const __grid_constant__ CopyArguments copy) {
  constexpr int kCount = kCopyLanes<From, To>;
  for_each_position(ceil_div(copy.walk.count(), kCount), [&](int64_t pack) {
    const auto offsets = copy.walk.at(pack * kCount);
    const int64_t left = copy.walk.count() - pack * kCount;
    const auto values = Pack<From, kCount>::load(reinterpret_cast<const From*>(copy.source.data) + offsets[0], left);
    Pack<To, kCount> results;
    for (int lane = 0; lane < kCount; ++lane) results.lanes[lane] = convert<To>(values.lanes[lane]);
    results.store(reinterpret_cast<To*>(copy.destination.data) + offsets[1], left);
  });
}

template <class From, class To>
void copy_as(const Array& source, const Array& destination) {
  const Loop loop(destination.shape, destination.order(), {source.strides_for(destination.shape), destination.strides});
  const CopyArguments arguments{Elements::of(&source), Elements::of(&destination), Walk<2>(loop)};
  // Packs serve clones, mixed precision and pixels.
  if constexpr (std::same_as<From, To> ||
                (!std::integral<To> && (!std::integral<From> || std::same_as<From, uint8_t>))) {
    constexpr int kCount = kCopyLanes<From, To>;
    if (comes_in_packs(loop, 0, source, kCount) && comes_in_packs(loop, 1, destination, kCount)) {
      launch("copy_packed", copy_packed<From, To>, grid_for(ceil_div(loop.count(), kCount)), arguments);
      return;
    }
  }
  if (transpose_in_tiles(source, destination, loop)) return;
  launch("copy_strided", copy_strided<From>, grid_for(loop.count()), arguments);
}

}  // namespace

void fill(Scalar value, const Array& destination) {
  if (destination.numel() == 0) return;
  const Walk<1> walk(Loop(destination.shape, destination.order(), {destination.strides}));
  visit_dtype(destination.dtype, [&]<class T>(T) {
    launch("fill_strided", fill_strided<T>, grid_for(walk.count()),
           FillArguments<T>{scalar_as<T>(value), destination.as<T>(), walk});
  });
}

void copy(const Array& source, const Array& destination) {
  if (destination.numel() == 0) return;
  visit_dtype(source.dtype, [&]<class From>(From) {
    visit_dtype(destination.dtype, [&]<class To>(To) { copy_as<From, To>(source, destination); });
  });
}

void run(const Fill& primitive, const Operands& operands, Workspace& /*workspace*/) {
  fill(primitive.value, operands[Fill::result]);
}

void run(const Copy& /*copy*/, const Operands& operands, Workspace& /*workspace*/) {
  copy(operands[Copy::source], operands[Copy::result]);
}

}  // namespace ebb::detail::cuda
