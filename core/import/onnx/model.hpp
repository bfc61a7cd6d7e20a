#pragma once

#include <map>

#include "core/import/model_files.hpp"

// An ONNX file as plain data, so that only the parser depends on protobuf.

namespace sluice::onnx {

struct Body;

/// A single number or string is a list of one.
struct Attribute {
  std::string name;
  std::string reference;  ///< in a function: the caller's attribute that gives the value
  Ints ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
  Tensor tensor;
  std::shared_ptr<Body> body;
};

struct Node {
  std::string name;
  std::string type;  ///< "Conv"; outside the standard domain, "com.microsoft.QLinearAdd"
  std::string overload;
  int64_t opset = 0;                ///< the version of its domain
  std::vector<std::string> inputs;  ///< an empty name is an absent input
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;

  /// The name, or for want of one the first output's.
  [[nodiscard]] const std::string& label() const {
    return name.empty() && !outputs.empty() ? outputs[0] : name;
  }
};

/// The main graph, a branch, a loop body or a function.
struct Body {
  std::vector<Declared> inputs;
  std::vector<Declared> outputs;
  std::map<std::string, Tensor, std::less<>> initializers;
  std::vector<Node> nodes;
  std::vector<std::string> captures;  ///< the names it takes from enclosing bodies
};

struct Function {
  Body body;
  std::vector<Attribute> defaults;
};

struct Model {
  Body main;
  std::map<std::pair<std::string, std::string>, Function> functions;  ///< by type and overload
  std::vector<MetadataEntry> metadata;
  int64_t opset = 0;  ///< the newest version of the standard domain that the graph or a function imports
};

/// ONNX has no mark, but its first fields are a version and a few texts, and then comes the graph.
bool starts_as_model(std::string_view contents);

/// Every body of the result is in order.
Model parse_model(ModelFiles& files);

/// Keeps the nodes that the outputs need, each after its producers, and finds the captures. The order depends
/// only on how the nodes connect. Nested bodies must be in order already. Fails on a cycle.
void put_in_order(Body& body);

/// From a TensorProto.DataType. Fails on a type that has no Element.
Element element_of(int64_t data_type);

}  // namespace sluice::onnx
