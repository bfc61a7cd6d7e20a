#pragma once

#include <map>

#include "core/import/model_files.hpp"

// An IR file as plain data, so that only the parser depends on the XML library.

namespace sluice::openvino {

/// An XML element's attributes. One that is malformed, or missing where there is no fallback, fails.
class Attributes {
 public:
  void set(std::string name, std::string value) { values_[std::move(name)] = std::move(value); }

  [[nodiscard]] bool has(std::string_view name) const { return values_.contains(name); }
  [[nodiscard]] std::string_view text(std::string_view name,
                                      std::optional<std::string_view> fallback = {}) const;
  /// In lower case, as the format ignores the case of a choice.
  [[nodiscard]] std::string choice(std::string_view name,
                                   std::optional<std::string_view> fallback = {}) const;
  [[nodiscard]] bool flag(std::string_view name, bool fallback = false) const;
  [[nodiscard]] int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  [[nodiscard]] double real(std::string_view name, std::optional<double> fallback = {}) const;
  [[nodiscard]] Element element(std::string_view name, std::optional<std::string_view> fallback = {}) const;

  // Lists are separated by commas. One that is missing is empty.
  [[nodiscard]] std::vector<std::string> words(std::string_view name) const;
  [[nodiscard]] Ints ints(std::string_view name, Ints if_empty = {}) const;
  [[nodiscard]] std::vector<float> floats(std::string_view name) const;

 private:
  std::map<std::string, std::string, std::less<>> values_;
};

/// One output of a layer of the same body.
struct Edge {
  size_t layer = 0;
  size_t output = 0;
};

/// Ties an input or output of a layer to a parameter or result of its body.
struct PortLink {
  std::optional<size_t> outer;  ///< none for a loop's index and condition
  size_t inner = 0;
  Attributes attributes;
};

struct Body;

struct Layer {
  std::string name;
  std::string type;
  std::string version;  ///< "opset4"
  int64_t opset = 0;    ///< 0 outside the standard opsets
  Attributes attributes;
  std::vector<Edge> inputs;
  std::vector<Declared> outputs;  ///< a Result has its input here
  Tensor constant;
  std::vector<Body> bodies;  ///< a loop's, or an If's two
};

/// The network, or a layer's own graph.
struct Body {
  std::vector<Layer> layers;
  std::vector<size_t> order;  ///< the layers that are needed, each after its inputs
  // These three list layers in the order of the file.
  std::vector<size_t> parameters;
  std::vector<size_t> results;
  std::vector<size_t> assigns;

  std::vector<PortLink> inputs;
  std::vector<PortLink> outputs;
  std::map<size_t, size_t> back_edges;  ///< from parameter to the result that feeds it
};

struct Model {
  Body main;
  std::vector<MetadataEntry> metadata;  ///< `rt_info`, with keys such as "model_info/labels"
};

Model parse_model(ModelFiles& files);

/// From "f32", "FP32" and the like. Four-bit integers count as eight-bit ones.
Element element_named(std::string_view name);

}  // namespace sluice::openvino
