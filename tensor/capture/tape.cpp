#include <algorithm>
#include <ebb/tensor/capture/tape.hpp>
#include <functional>

namespace ebb::detail::planning {

bool Step::reads(size_t buffer) const { return std::ranges::find(inputs, buffer, &Ref::buffer) != inputs.end(); }
bool Step::writes(size_t buffer) const { return std::ranges::find(outputs, buffer, &Ref::buffer) != outputs.end(); }

bool Step::conflicts_with(const Step& other) const {
  const auto is_written = [&](const Ref& ref) { return ref.exists() && other.writes(ref.buffer); };
  const auto is_used = [&](const Ref& ref) { return is_written(ref) || (ref.exists() && other.reads(ref.buffer)); };
  return std::ranges::any_of(inputs, is_written) || std::ranges::any_of(outputs, is_used);
}

size_t Tape::add(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return buffers.size() - 1;
}

Ref Tape::add_vector(Buffer::Kind kind, Device device, DType dtype, int64_t count) {
  return {add({kind, device, count * element_size(dtype)}), 0, {nullptr, dtype, {count}, {1}}};
}

bool Tape::is_whole(const Ref& ref) const {
  return ref.offset == 0 && is_dense(ref.array) &&
         ref.array.numel() * element_size(ref.array.dtype) == buffers[ref.buffer].bytes;
}

std::vector<Uses> Tape::uses() const {
  std::vector<Uses> all(buffers.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const Ref& ref : steps[i].inputs) {
      if (ref.exists()) all[ref.buffer].readers.push_back(i);
    }
    for (const Ref& ref : steps[i].outputs) {
      if (ref.exists()) all[ref.buffer].writers.push_back(i);
    }
  }
  return all;
}

void Tape::sweep() { std::erase_if(steps, std::mem_fn(&Step::is_dropped)); }

}  // namespace ebb::detail::planning
