#include <cstring>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/opencl/context.hpp>
#include <utility>

namespace ebb::detail::opencl {
namespace {

thread_local constinit Context* current_context = nullptr;

[[noreturn]] void throw_fault(const Fault& fault) {
  static_assert(sizeof(FaultSite) <= sizeof(fault.site) && std::is_trivially_copyable_v<FaultSite>);
  FaultSite site{};
  std::memcpy(static_cast<void*>(&site), fault.site.data(), sizeof(site));
  const std::string op = join({site.op, " (queued earlier on the GPU)"});
  if (site.is_label) fail_label(op, fault.index, fault.position, site.shape[site.dim]);
  fail_index(op, fault.index, site.dim, site.shape);
}

}  // namespace

Context& context() { return *current_context; }
CurrentContext::CurrentContext(Context& own) : previous_(std::exchange(current_context, &own)) {}
CurrentContext::~CurrentContext() { current_context = previous_; }

Context::Context(const Properties& properties)
    : device(properties), handle(properties.handle), queue(handle, properties.handle) {
  clear_fault();
}

void Context::check_dtype(DType dtype) const {
  check(dtype != DType::f64 || device.has_f64, device.title,
        "this device has no f64; use f32 on it, or compute this on the CPU");
}

void Context::enqueue(const std::function<void()>& command) try { command(); } catch (const cl::Error& error) {
  if (error.err() != CL_MEM_OBJECT_ALLOCATION_FAILURE) throw;
  memory.empty_cache();
  queue.finish();
  command();
}

void Context::forget_finished_uploads() {
  constexpr int64_t kMostBytes = int64_t{256} << 20;  // or a host that never reads could fill its memory with copies
  while (!uploads_.empty()) {
    const Upload& oldest = uploads_.front();
    if (oldest.event.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() > CL_COMPLETE && uploading_bytes_ < kMostBytes)
      return;
    const cl_int status = clWaitForEvents(1, &oldest.event());
    uploading_bytes_ -= std::ssize(oldest.bytes);
    uploads_.pop_front();
    if (status != CL_SUCCESS) throw cl::Error(status, "clWaitForEvents");
  }
}

void Context::upload(Address destination, const std::byte* source, int64_t bytes) {
  constexpr int64_t kPieceBytes = int64_t{16} << 20;
  for (int64_t done = 0; done < bytes; done += kPieceBytes) {
    forget_finished_uploads();
    Upload& piece = uploads_.emplace_back(Upload{{source + done, source + std::min(bytes, done + kPieceBytes)}});
    try {
      enqueue([&] {
        queue.enqueueWriteBuffer(cl::Buffer(buffer_of(destination), true), CL_FALSE,
                                 static_cast<size_t>(destination.offset + done), piece.bytes.size(), piece.bytes.data(),
                                 nullptr, &piece.event);
      });
    } catch (...) {
      uploads_.pop_back();
      throw;
    }
    uploading_bytes_ += std::ssize(piece.bytes);
    queue.flush();
  }
}

void Context::download(void* destination, Address source, int64_t bytes) {
  if (bytes > 0) {
    queue.enqueueReadBuffer(cl::Buffer(buffer_of(source), true), CL_TRUE, static_cast<size_t>(source.offset),
                            static_cast<size_t>(bytes), destination);
  }
  forget_finished_uploads();
  if (!may_have_fault_) return;
  Fault fault{};
  queue.enqueueReadBuffer(fault_, CL_TRUE, 0, sizeof(fault), &fault);
  may_have_fault_ = false;
  if (fault.is_claimed == 0) return;
  clear_fault();
  throw_fault(fault);
}

void Context::synchronize() {
  queue.finish();
  download(nullptr, {}, 0);
}

Address Context::fault() {
  may_have_fault_ = true;
  return {fault_(), 0};
}

void Context::clear_fault() {
  static constexpr Fault kNone{};
  queue.enqueueWriteBuffer(fault_, CL_FALSE, 0, sizeof(kNone), &kNone);
}

}  // namespace ebb::detail::opencl
