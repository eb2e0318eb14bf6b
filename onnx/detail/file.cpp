#include <algorithm>
#include <array>
#include <ebb/common/errors.hpp>
#include <ebb/onnx/detail/file.hpp>
#include <protozero/pbf_reader.hpp>

namespace ebb::detail::onnx {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

constexpr uint32_t bytes_at(uint32_t field) { return protozero::tag_and_type(field, Wire::length_delimited); }
constexpr uint32_t varint_at(uint32_t field) { return protozero::tag_and_type(field, Wire::varint); }
constexpr uint32_t float_at(uint32_t field) { return protozero::tag_and_type(field, Wire::fixed32); }
constexpr uint32_t double_at(uint32_t field) { return protozero::tag_and_type(field, Wire::fixed64); }

std::string_view read_bytes(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

std::string_view read_domain(pbf_reader& message) {
  const std::string_view domain = read_bytes(message);
  return domain == "ai.onnx" ? "" : domain;
}

/// One number, or several that are packed.
void read_integers(pbf_reader& message, std::vector<int64_t>& integers) {
  if (message.wire_type() == Wire::varint) return integers.push_back(message.get_int64());
  for (const int64_t integer : message.get_packed_int64()) integers.push_back(integer);
}

template <class T>
void append_bytes(T value, std::string& bytes) {
  bytes.append(std::bit_cast<std::array<char, sizeof(T)>>(value).data(), sizeof(T));
}

/// The field numbers are those of onnx.proto.
class Parser {
 public:
  StoredModel model(pbf_reader message) {
    StoredModel model;
    bool has_graph = false;
    for_each_field(message, [&](uint32_t field) {
      switch (field) {
        case bytes_at(2): model.producer = read_bytes(message); break;
        case bytes_at(7): has_graph = true; return read_graph(message.get_message(), model.graph);
        case bytes_at(8): return read_opset(message.get_message(), model.opsets);
        case bytes_at(14): return model.metadata.push_back(read_entry(message.get_message()));
        case bytes_at(25): return read_function(message.get_message(), model.functions.emplace_back());
        default: message.skip();
      }
    });
    expect(has_graph, "it is not an ONNX model, since it has no graph");
    return model;
  }

 private:
  using Entry = std::pair<std::string_view, std::string_view>;

  /// A message of two bytes may take hundreds in memory, hence the limit.
  template <class Read>
  void for_each_field(pbf_reader& message, const Read& read) {
    constexpr int64_t kMostMessages = 4'000'000;
    expect(++messages_ <= kMostMessages, "it has more than ", kMostMessages, " nodes, attributes and other parts");
    while (message.next()) read(message.tag_and_type());
  }

  Entry read_entry(pbf_reader message) {
    Entry entry;
    for_each_field(message, [&](uint32_t field) {
      if (field != bytes_at(1) && field != bytes_at(2)) return message.skip();
      (field == bytes_at(1) ? entry.first : entry.second) = read_bytes(message);
    });
    return entry;
  }

  void read_opset(pbf_reader message, Opsets& opsets) {
    std::string_view domain;
    int64_t version = 0;
    for_each_field(message, [&](uint32_t field) {
      switch (field) {
        case bytes_at(1): domain = read_domain(message); break;
        case varint_at(2): version = message.get_int64(); break;
        default: message.skip();
      }
    });
    opsets[domain] = version;
  }

  void read_tensor(pbf_reader message, StoredTensor& tensor) {
    for_each_field(message, [&](uint32_t field) {
      switch (field) {
        case varint_at(1):
        case bytes_at(1): return read_integers(message, tensor.dims);
        case varint_at(2): tensor.type = message.get_int32(); break;
        case bytes_at(4):
        case bytes_at(10): tensor.reals += read_bytes(message); break;
        case float_at(4): return append_bytes(message.get_float(), tensor.reals);
        case double_at(10): return append_bytes(message.get_double(), tensor.reals);
        case varint_at(5):
        case bytes_at(5):
        case varint_at(7):
        case bytes_at(7): return read_integers(message, tensor.integers);
        case bytes_at(8): tensor.name = read_bytes(message); break;
        case bytes_at(9): tensor.raw = read_bytes(message); break;
        case bytes_at(13): tensor.external.insert(read_entry(message.get_message())); break;
        default: message.skip();
      }
    });
  }

  void read_attribute(pbf_reader message, Attributes& attributes) {
    const auto attribute = std::make_shared<Attribute>();
    for_each_field(message, [&](uint32_t field) {
      switch (field) {
        case bytes_at(1): attribute->name = read_bytes(message); break;
        case float_at(2):
        case float_at(7): return attribute->reals.push_back(message.get_float());
        case bytes_at(7):
          for (const float real : message.get_packed_float()) attribute->reals.push_back(real);
          break;
        case varint_at(3):
        case varint_at(8):
        case bytes_at(8): return read_integers(message, attribute->integers);
        case bytes_at(4):
        case bytes_at(9): attribute->texts.emplace_back(read_bytes(message)); break;
        case bytes_at(5):
          return read_tensor(message.get_message(), *(attribute->tensor = std::make_unique<StoredTensor>()));
        case bytes_at(6):
          return read_graph(message.get_message(), *(attribute->graph = std::make_unique<StoredGraph>()));
        case varint_at(20): return set_type(message.get_int32(), *attribute);
        case bytes_at(21): attribute->reference = read_bytes(message); break;
        default: message.skip();
      }
    });
    attributes.emplace_back(attribute->name, attribute);
  }

  /// Writers that follow proto3 leave out a value of 0. They put the type last, as it has the highest number.
  static void set_type(int type, Attribute& attribute) {
    attribute.type = type;
    if (type == 1 && attribute.reals.empty()) attribute.reals = {0};
    if (type == 2 && attribute.integers.empty()) attribute.integers = {0};
  }

  void read_node(pbf_reader message, StoredNode& node) {
    for_each_field(message, [&](uint32_t field) {
      switch (field) {
        case bytes_at(1): return node.inputs.push_back(read_bytes(message));
        case bytes_at(2): return node.outputs.push_back(read_bytes(message));
        case bytes_at(3): node.name = read_bytes(message); break;
        case bytes_at(4): node.op_type = read_bytes(message); break;
        case bytes_at(5): return read_attribute(message.get_message(), node.attributes);
        case bytes_at(7): node.domain = read_domain(message); break;
        case bytes_at(8): node.overload = read_bytes(message); break;
        default: message.skip();
      }
    });
  }

  void read_axis(pbf_reader message, OnnxAxis& axis) {
    for_each_field(message, [&](uint32_t field) {
      switch (field) {
        case varint_at(1): axis.size = message.get_int64(); break;
        case bytes_at(2): axis.name = read_bytes(message); break;
        default: message.skip();
      }
    });
    if (axis.size < 0) axis.size.reset();  // as some converters write a dynamic one
  }

  void read_tensor_type(pbf_reader message, StoredValue& value) {
    for_each_field(message, [&](uint32_t field) {
      if (field == varint_at(1)) {
        const int code = message.get_int32();
        value.declared.dtype = dtype_for(code);
        if (!value.declared.dtype && code != 0) value.lack = type_name_for(code);
      } else if (field == bytes_at(2)) {
        std::vector<OnnxAxis>& axes = value.declared.shape.emplace();
        for (pbf_reader shape = message.get_message(); shape.next(1, Wire::length_delimited);)
          read_axis(shape.get_message(), axes.emplace_back());
      } else {
        message.skip();
      }
    });
  }

  void read_type(pbf_reader message, StoredValue& value) {
    for_each_field(message, [&](uint32_t field) {
      if (field == bytes_at(1)) return read_tensor_type(message.get_message(), value);
      if (field != bytes_at(6)) value.lack = "sequence, map, optional or sparse";
      message.skip();
    });
  }

  void read_value(pbf_reader message, StoredValue& value) {
    for_each_field(message, [&](uint32_t field) {
      switch (field) {
        case bytes_at(1): value.declared.name = read_bytes(message); break;
        case bytes_at(2): return read_type(message.get_message(), value);
        case bytes_at(4):
          if (const auto [key, text] = read_entry(message.get_message());
              key == kKindKey || key.ends_with("graph_signature.InputSpec.kind"))
            value.kind = text;
          break;
        default: message.skip();
      }
    });
  }

  void read_graph(pbf_reader message, StoredGraph& graph) {
    constexpr int kDeepest = 32;
    expect(++depth_ <= kDeepest, "its graphs are nested more than ", kDeepest, " deep");
    for_each_field(message, [&](uint32_t field) {
      switch (field) {
        case bytes_at(1): return read_node(message.get_message(), graph.nodes.emplace_back());
        case bytes_at(5): return read_tensor(message.get_message(), graph.initializers.emplace_back());
        case bytes_at(11): return read_value(message.get_message(), graph.inputs.emplace_back());
        case bytes_at(12): return read_value(message.get_message(), graph.outputs.emplace_back());
        case bytes_at(13): return read_value(message.get_message(), graph.others.emplace_back());
        case bytes_at(15): refuse("it has sparse initializers, which Ebb lacks");
        default: message.skip();
      }
    });
    --depth_;
  }

  void read_function(pbf_reader message, StoredFunction& function) {
    for_each_field(message, [&](uint32_t field) {
      switch (field) {
        case bytes_at(1): function.name = read_bytes(message); break;
        case bytes_at(4): return function.inputs.push_back(read_bytes(message));
        case bytes_at(5): return function.outputs.push_back(read_bytes(message));
        case bytes_at(7): return read_node(message.get_message(), function.nodes.emplace_back());
        case bytes_at(9): return read_opset(message.get_message(), function.opsets);
        case bytes_at(10): function.domain = read_domain(message); break;
        case bytes_at(11): return read_attribute(message.get_message(), function.defaults);
        case bytes_at(13): function.overload = read_bytes(message); break;
        default: message.skip();
      }
    });
  }

  int64_t messages_ = 0;
  int depth_ = 0;
};

}  // namespace

std::optional<DType> dtype_for(int64_t code) {
  switch (code) {
    case 1: return DType::f32;
    case 2: return DType::u8;
    case 3: return DType::i8;
    case 6: return DType::i32;
    case 7: return DType::i64;
    case 9: return DType::boolean;
    case 10: return DType::f16;
    case 11: return DType::f64;
    case 16: return DType::bf16;
    default: return {};
  }
}

int code_for(DType dtype) {
  for (int code = 1; code <= 16; ++code) {
    if (dtype_for(code) == dtype) return code;
  }
  refuse("ONNX's operators do not take ", dtype);
}

std::string type_name_for(int64_t code) {
  constexpr std::array kNames{
      "undefined", "float",      "uint8",      "int8",         "uint16",         "int16",      "int32",
      "int64",     "string",     "bool",       "float16",      "double",         "uint32",     "uint64",
      "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
      "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2"};
  return code >= 0 && code < std::ssize(kNames) ? kNames[code] : text_of("number ", code);
}

const Attribute* find_attribute(const Attributes& attributes, std::string_view name) {
  const auto found = std::ranges::find_if(attributes, [&](const auto& named) { return named.first == name; });
  return found != attributes.end() ? found->second.get() : nullptr;
}

StoredModel parse_model(std::string_view bytes) {
  expect(bytes.size() < size_t{1} << 31U,
         "an ONNX file has less than 2 GiB, with any further weights in external files");
  expect(!bytes.starts_with("version https://git-lfs"), "it is a Git LFS pointer, not the model; run `git lfs pull`");
  try {
    return Parser().model({bytes.data(), bytes.size()});
  } catch (const protozero::exception& error) {
    refuse("it is damaged, cut short, or not an ONNX model (", error.what(), ")");
  }
}

}  // namespace ebb::detail::onnx
