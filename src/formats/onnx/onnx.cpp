#include "formats/onnx/onnx.h"

#include <bit>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "base/fail.h"
#include "core/types.h"

namespace elman::onnx {
namespace {

using Writer = protozero::pbf_writer;
using Tag = protozero::pbf_tag_type;

static_assert(std::endian::native == std::endian::little, "ONNX stores its tensors little-endian");

constexpr Index kIrVersion = 8, kOpset = 17;
/// What a protocol buffer can hold.
constexpr Index kLargestFile = (Index{1} << 31) - 1;

// The field numbers of onnx.proto's messages.
namespace model_proto {
constexpr Tag kIrVersion = 1, kProducer = 2, kGraph = 7, kOpset = 8, kMetadata = 14;
constexpr Tag kOpsetVersion = 2, kKey = 1, kValue = 2;
}  // namespace model_proto
namespace graph_proto {
constexpr Tag kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12;
}
namespace node_proto {
constexpr Tag kInput = 1, kOutput = 2, kOperation = 4, kAttribute = 5;
}
namespace attribute_proto {
constexpr Tag kName = 1, kInteger = 3, kString = 4, kGraph = 6, kIntegers = 8, kStrings = 9, kKind = 20;
enum Kind : std::uint8_t { kIsInteger = 2, kIsString = 3, kIsGraph = 5, kIsIntegers = 7, kIsStrings = 8 };
}  // namespace attribute_proto
namespace tensor_proto {
constexpr Tag kSizes = 1, kType = 2, kName = 8, kBytes = 9;
}
namespace value_proto {
constexpr Tag kName = 1, kType = 2, kTensor = 1, kElement = 1, kShape = 2, kDimension = 1, kSize = 1, kSizeName = 2;
}

std::string file_start() {
  std::string bytes;
  Writer model(bytes);
  model.add_int64(model_proto::kIrVersion, kIrVersion);
  model.add_string(model_proto::kProducer, "elman");
  return bytes;
}

void write_value(Writer& attribute, Index value) {
  attribute.add_int64(attribute_proto::kInteger, value);
  attribute.add_enum(attribute_proto::kKind, attribute_proto::kIsInteger);
}

void write_value(Writer& attribute, const std::string& value) {
  attribute.add_string(attribute_proto::kString, value);
  attribute.add_enum(attribute_proto::kKind, attribute_proto::kIsString);
}

void write_value(Writer& attribute, const std::vector<Index>& values) {
  for (const Index value : values) attribute.add_int64(attribute_proto::kIntegers, value);
  attribute.add_enum(attribute_proto::kKind, attribute_proto::kIsIntegers);
}

void write_value(Writer& attribute, const std::vector<std::string>& values) {
  for (const std::string& value : values) attribute.add_string(attribute_proto::kStrings, value);
  attribute.add_enum(attribute_proto::kKind, attribute_proto::kIsStrings);
}

void write_value(Writer& attribute, const Graph* graph) {
  attribute.add_message(attribute_proto::kGraph, graph->message());
  attribute.add_enum(attribute_proto::kKind, attribute_proto::kIsGraph);
}

void declare(std::string& fields, Tag role, const std::string& name, Type type, const std::vector<Dimension>& shape) {
  Writer graph(fields), value(graph, role);
  value.add_string(value_proto::kName, name);
  Writer kind(value, value_proto::kType), tensor(kind, value_proto::kTensor);
  tensor.add_int32(value_proto::kElement, static_cast<int>(type));
  Writer sizes(tensor, value_proto::kShape);
  for (const Dimension& dimension : shape) {
    Writer size(sizes, value_proto::kDimension);
    if (const Index* fixed = std::get_if<Index>(&dimension)) {
      size.add_int64(value_proto::kSize, *fixed);
    } else {
      size.add_string(value_proto::kSizeName, std::get<std::string>(dimension));
    }
  }
}

}  // namespace

void require_fit(std::size_t bytes) {
  if (std::cmp_less_equal(bytes, kLargestFile)) return;
  fail(Error::Kind::unsupported, "the model takes at least {}, and one ONNX file holds under 2 GiB; use a smaller one",
       describe_bytes(static_cast<Index>(bytes)));
}

Value Graph::input(const std::string& name, Type type, const std::vector<Dimension>& shape) {
  declare(fields_, graph_proto::kInput, name, type, shape);
  return name;
}

void Graph::output(const std::string& name, const Value& value, const std::vector<Dimension>& shape) {
  add_node("Identity", {value}, {name}, {});
  declare(fields_, graph_proto::kOutput, name, Type::float32, shape);
}

Value Graph::floats(const std::string& name, const std::vector<Index>& shape, std::span<const float> values) {
  return constant(name, Type::float32, shape, std::as_bytes(values));
}

Value Graph::scalar(Index value) {
  return constant(fresh_name("scalar"), Type::int64, {}, std::as_bytes(std::span(&value, 1)));
}

Value Graph::integers(const std::vector<Index>& values) {
  return constant(fresh_name("integers"), Type::int64, {std::ssize(values)}, std::as_bytes(std::span(values)));
}

Value Graph::node(std::string_view operation, const std::vector<Value>& inputs,
                  const std::vector<Attribute>& attributes) {
  return node_with_outputs(1, operation, inputs, attributes).front();
}

std::vector<Value> Graph::node_with_outputs(int outputs, std::string_view operation, const std::vector<Value>& inputs,
                                            const std::vector<Attribute>& attributes) {
  std::vector<Value> names(outputs);
  for (Value& name : names) name = fresh_name(operation);
  add_node(operation, inputs, names, attributes);
  return names;
}

std::string Graph::message() const {
  std::string bytes = fields_;
  Writer(bytes).add_string(graph_proto::kName, name_);
  return bytes;
}

bool starts_as_own_file(std::string_view start) { return start.starts_with(file_start()); }

std::string Graph::file(const std::map<std::string, std::string, std::less<>>& metadata) const {
  std::string bytes = file_start();
  Writer model(bytes);
  model.add_message(model_proto::kGraph, message());
  Writer(model, model_proto::kOpset).add_int64(model_proto::kOpsetVersion, kOpset);
  for (const auto& [key, value] : metadata) {
    Writer entry(model, model_proto::kMetadata);
    entry.add_string(model_proto::kKey, key);
    entry.add_string(model_proto::kValue, value);
  }
  require_fit(bytes.size());
  return bytes;
}

Value Graph::fresh_name(std::string_view kind) { return fmt::format("{}/{}_{}", name_, kind, names_++); }

Value Graph::constant(const std::string& name, Type type, const std::vector<Index>& shape,
                      std::span<const std::byte> bytes) {
  require_fit(fields_.size() + bytes.size());
  Writer graph(fields_), tensor(graph, graph_proto::kInitializer);
  for (const Index size : shape) tensor.add_int64(tensor_proto::kSizes, size);
  tensor.add_int32(tensor_proto::kType, static_cast<int>(type));
  tensor.add_string(tensor_proto::kName, name);
  tensor.add_bytes(tensor_proto::kBytes, reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return name;
}

void Graph::add_node(std::string_view operation, const std::vector<Value>& inputs, const std::vector<Value>& outputs,
                     const std::vector<Attribute>& attributes) {
  Writer graph(fields_), node(graph, graph_proto::kNode);
  for (const Value& input : inputs) node.add_string(node_proto::kInput, input);
  for (const Value& output : outputs) node.add_string(node_proto::kOutput, output);
  node.add_string(node_proto::kOperation, operation.data(), operation.size());
  for (const Attribute& attribute : attributes) {
    Writer field(node, node_proto::kAttribute);
    field.add_string(attribute_proto::kName, attribute.name);
    std::visit([&field](const auto& value) { write_value(field, value); }, attribute.value);
  }
}

}  // namespace elman::onnx
