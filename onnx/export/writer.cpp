// The field numbers are those of onnx.proto.

#include <ebb/common/errors.hpp>
#include <ebb/onnx/detail/file.hpp>
#include <ebb/onnx/export/writer.hpp>
#include <ebb/tensor/atomic_write.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <protozero/pbf_writer.hpp>

namespace ebb::detail::onnx {
namespace {

/// A message that is being put together.
class Message {
 public:
  Message& text(uint32_t field, std::string_view bytes) {
    protozero::pbf_writer(bytes_).add_bytes(field, bytes.data(), bytes.size());
    return *this;
  }
  Message& part(uint32_t field, const Message& message) { return text(field, message.bytes_); }
  Message& integer(uint32_t field, int64_t number) {
    protozero::pbf_writer(bytes_).add_int64(field, number);
    return *this;
  }
  Message& real(uint32_t field, double number) {
    protozero::pbf_writer(bytes_).add_float(field, static_cast<float>(number));
    return *this;
  }
  Message& entry(uint32_t field, std::string_view key, std::string_view value) {
    return part(field, Message().text(1, key).text(2, value));
  }
  /// The start of a field whose bytes the caller writes afterwards.
  Message& open(uint32_t field, size_t length) {
    protozero::add_varint_to_buffer(&bytes_,
                                    protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited));
    protozero::add_varint_to_buffer(&bytes_, length);
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

Message message_for(const TracedAttribute& attribute) {
  enum Type : uint8_t { kFloat = 1, kInt = 2, kString = 3, kList = 5 };
  Message message;
  message.text(1, attribute.name);
  Type type = attribute.numbers.empty() && (!attribute.is_list || !attribute.text.empty()) ? kString : kInt;
  for (const Scalar number : attribute.numbers) {
    if (number.dtype() == DType::f64) type = kFloat;
    type == kFloat ? message.real(attribute.is_list ? 7 : 2, number.real())
                   : message.integer(attribute.is_list ? 8 : 3, number.integer());
  }
  if (type == kString && !attribute.is_list) message.text(4, attribute.text);
  std::istringstream words(attribute.is_list ? attribute.text : "");
  for (std::string word; words >> word;) message.text(9, word);
  return message.integer(20, type + (attribute.is_list ? kList : 0));
}

Message message_for(const OnnxValue& value) {
  Message message;
  message.text(1, value.name);
  if (!value.dtype) return message;
  Message type;
  type.integer(1, code_for(*value.dtype));
  if (value.shape) {
    Message shape;
    for (const auto& [size, name] : *value.shape) {
      Message axis;
      if (size) axis.integer(1, *size);
      if (!size && !name.empty()) axis.text(2, name);
      shape.part(1, axis);
    }
    type.part(2, shape);
  }
  return message.part(2, Message().part(1, type));
}

size_t bytes_of(const Tensor& values) { return values.numel() * element_size(values.dtype()); }

/// Without its values.
Message message_for(const WrittenTensor& tensor) {
  Message message;
  for (const int64_t size : tensor.values.shape()) message.integer(1, size);
  return message.integer(2, code_for(tensor.values.dtype())).text(8, tensor.name);
}

/// In parts, through a copy: a weight that gave out its address could no longer be kept prepared.
void write_values(const Tensor& values, const ByteSink& write) {
  constexpr int64_t kPart = int64_t{1} << 20;
  const NoGrad no_grad;
  const Tensor flat = values.flatten();
  for (int64_t start = 0; start < flat.numel(); start += kPart) {
    const Tensor source = flat.slice(0, start, start + kPart);
    const Tensor part = empty(source.shape(), {source.dtype()}).copy_(source);
    write({static_cast<const char*>(part.data_ptr()), bytes_of(part)});
  }
}

/// The graph comes last in the file, and its initializers last in the graph, so that they can be streamed.
class Layout {
 public:
  explicit Layout(const WrittenModel& model) : model_(model), graph_(model.graph.bytes()) {
    for (const auto& [name, values, kind] : model.initializers) {
      OnnxValue declared{name, values.dtype(), std::vector<OnnxAxis>()};
      for (const int64_t size : values.shape()) declared.shape->push_back({size});
      graph_ += Message().part(13, message_for(declared).entry(4, kKindKey, kind)).bytes();
    }
  }

  void add_whole(const Message& tensor) { graph_ += Message().part(5, tensor).bytes(); }
  void add_streamed(const WrittenTensor& tensor) {
    const size_t length = bytes_of(tensor.values);
    const std::string head = message_for(tensor).open(9, length).bytes();
    streamed_.emplace_back(Message().open(5, head.size() + length).bytes() + head, tensor.values);
    streamed_bytes_ += streamed_.back().first.size() + length;
  }

  void write(const ByteSink& sink) const {
    constexpr int64_t kIrVersion = 10;
    Message head;
    head.integer(1, kIrVersion).text(2, "ebb").part(8, Message().text(1, "").integer(2, model_.opset));
    for (const auto& [key, value] : model_.metadata) head.entry(14, key, value);
    head.open(7, graph_.size() + streamed_bytes_);
    expect(head.bytes().size() + graph_.size() + streamed_bytes_ < size_t{1} << 31U, "the graph takes more than 2 GiB");
    sink(head.bytes());
    sink(graph_);
    for (const auto& [start, values] : streamed_) {
      sink(start);
      write_values(values, sink);
    }
  }

 private:
  const WrittenModel& model_;
  std::string graph_;
  std::vector<std::pair<std::string, Tensor>> streamed_;
  size_t streamed_bytes_ = 0;
};

}  // namespace

GraphWriter::GraphWriter() : bytes_(Message().text(2, "graph").bytes()) {}

void GraphWriter::add_node(std::string_view op_type, std::string_view name, const Names& inputs, const Names& outputs,
                           const TracedAttributes& attributes, const Subgraphs& subgraphs) {
  constexpr int64_t kGraphType = 5;
  Message node;
  for (const std::string& input : inputs) node.text(1, input);
  for (const std::string& output : outputs) node.text(2, output);
  node.text(3, name).text(4, op_type);
  for (const TracedAttribute& attribute : attributes) node.part(5, message_for(attribute));
  for (const auto& [role, graph] : subgraphs)
    node.part(5, Message().text(1, role).text(6, graph.bytes()).integer(20, kGraphType));
  bytes_ += Message().part(1, node).bytes();
}

void GraphWriter::add_input(const OnnxValue& value) { bytes_ += Message().part(11, message_for(value)).bytes(); }
void GraphWriter::add_output(const OnnxValue& value) { bytes_ += Message().part(12, message_for(value)).bytes(); }

std::string outline_of(const WrittenModel& model) {
  Layout layout(model);
  for (const WrittenTensor& tensor : model.initializers) layout.add_whole(message_for(tensor));
  std::string bytes;
  layout.write([&](std::string_view part) { bytes += part; });
  return bytes;
}

void write_model(const std::filesystem::path& path, const WrittenModel& model, bool external_data) {
  constexpr size_t kMostWithin = 2'000'000'000;
  constexpr size_t kPage = 4096;  // at which runtimes can map the weights. Smaller ones stay, for shape inference
  size_t total = model.graph.bytes().size();
  for (const WrittenTensor& tensor : model.initializers) total += bytes_of(tensor.values);

  const std::string location = path.filename().string() + ".data";
  Layout layout(model);
  Tensors external;
  size_t offset = 0;
  for (const WrittenTensor& tensor : model.initializers) {
    const size_t length = bytes_of(tensor.values);
    if ((!external_data && total < kMostWithin) || length < kPage) {
      layout.add_streamed(tensor);
      continue;
    }
    layout.add_whole(message_for(tensor)
                         .entry(13, "location", location)
                         .entry(13, "offset", std::to_string(offset))
                         .entry(13, "length", std::to_string(length))
                         .integer(14, 1));
    external.push_back(tensor.values);
    offset += (length + kPage - 1) / kPage * kPage;
  }
  const auto write_external = [&](const ByteSink& sink) {
    for (const Tensor& values : external) {
      write_values(values, sink);
      sink(std::string((kPage - bytes_of(values) % kPage) % kPage, '\0'));
    }
  };
  // Both are written before either takes its place.
  write_atomically(path, [&](const ByteSink& sink) {
    layout.write(sink);
    if (!external.empty()) write_atomically(path.parent_path() / location, write_external);
  });
}

}  // namespace ebb::detail::onnx
