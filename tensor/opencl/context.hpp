#pragma once

#include <deque>
#include <ebb/tensor/opencl/memory.hpp>
#include <ebb/tensor/opencl/programs.hpp>
#include <ebb/tensor/shape.hpp>

namespace ebb::detail::opencl {

/// What an index was meant to point into. Kernels only copy this.
struct FaultSite {
  std::string_view op;  // a literal
  Shape shape;
  int64_t dim;
  bool is_label = false;
};

/// A kernel cannot throw. So it skips a bad index, and leaves this note, which the next read turns into an error. It
/// lies as in kernels/common.cl.
struct Fault {
  std::array<int64_t, 16> site;
  int64_t index;
  int64_t position;    // of a label
  int64_t is_claimed;  // by the first work-item to find one
};

/// All that one device has in this process. The queue runs its commands in order.
class Context {
 public:
  explicit Context(const Properties& properties);

  /// The source is copied at once, and the device is not waited for.
  void upload(Address destination, const std::byte* source, int64_t bytes);
  /// These two wait, and throw if the work so far has met a bad index.
  void download(void* destination, Address source, int64_t bytes);
  void synchronize();

  /// Most drivers give a buffer its memory only when a command first needs it. If that fails, this releases the cache
  /// and tries once more.
  void enqueue(const std::function<void()>& command);

  /// For a kernel that may report one.
  Address fault();
  /// Throws unless the device has it.
  void check_dtype(DType dtype) const;

  const Properties& device;
  const cl::Context handle;
  const cl::CommandQueue queue;
  Memory memory{device, handle};
  Programs programs{device, handle};

 private:
  struct Upload {
    std::vector<std::byte> bytes;
    cl::Event event{};
  };

  void forget_finished_uploads();
  void clear_fault();

  std::deque<Upload> uploads_;
  int64_t uploading_bytes_ = 0;
  cl::Buffer fault_{handle, CL_MEM_READ_WRITE, sizeof(Fault)};
  bool may_have_fault_ = false;
};

/// Of the device whose backend this thread is in.
Context& context();

/// Sets context() for a scope.
class CurrentContext {
 public:
  explicit CurrentContext(Context& own);
  ~CurrentContext();
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;

 private:
  Context* previous_;
};

}  // namespace ebb::detail::opencl
