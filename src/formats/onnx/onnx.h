#pragma once

// Builds an ONNX graph, node by node, as the protocol buffer that onnx.proto defines.

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/arithmetic.h"

namespace elman::onnx {

/// The name of a tensor in a graph. The empty name leaves out an optional input.
using Value = std::string;

/// The values are ONNX's own.
enum class Type : std::uint8_t { float32 = 1, int32 = 6, int64 = 7 };

/// A size, or the name of one that is free.
using Dimension = std::variant<Index, std::string>;

class Graph;

struct Attribute {
  std::string name;
  std::variant<Index, std::string, std::vector<Index>, std::vector<std::string>, const Graph*> value;
};

/// Nodes must be added after those that they read. A subgraph may read the values of the graph around it.
class Graph {
 public:
  /// The name starts those that the graph makes up, so a subgraph needs its own.
  explicit Graph(std::string name) : name_(std::move(name)) {}

  Value input(const std::string& name, Type type, const std::vector<Dimension>& shape);
  void output(const std::string& name, const Value& value, const std::vector<Dimension>& shape);

  Value floats(const std::string& name, const std::vector<Index>& shape, std::span<const float> values);
  Value scalar(Index value);
  Value integers(const std::vector<Index>& values);

  Value node(std::string_view operation, const std::vector<Value>& inputs,
             const std::vector<Attribute>& attributes = {});
  std::vector<Value> node_with_outputs(int outputs, std::string_view operation, const std::vector<Value>& inputs,
                                       const std::vector<Attribute>& attributes);

  /// The bytes of a GraphProto.
  std::string message() const;
  /// The bytes of a model file, in opset 17. Throws an `unsupported` Error past the format's 2 GiB.
  std::string file(const std::map<std::string, std::string, std::less<>>& metadata) const;

 private:
  Value fresh_name(std::string_view kind);
  Value constant(const std::string& name, Type type, const std::vector<Index>& shape, std::span<const std::byte> bytes);
  void add_node(std::string_view operation, const std::vector<Value>& inputs, const std::vector<Value>& outputs,
                const std::vector<Attribute>& attributes);

  std::string name_;
  std::string fields_;
  int names_ = 0;
};

/// Throws that Error if so many bytes are too many for one file.
void require_fit(std::size_t bytes);

/// Whether a file that starts so is one that Graph::file gave.
bool starts_as_own_file(std::string_view start);

}  // namespace elman::onnx
