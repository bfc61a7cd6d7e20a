#pragma once

#include "core/graph/ops/support.hpp"
#include "core/import/converters.hpp"
#include "core/import/formulas.hpp"
#include "core/import/onnx/model.hpp"

namespace sluice::onnx {

// The converters are written in this vocabulary.
using namespace ops;
using namespace importing;

class Call;

/// Where a body's nodes go, and what they share.
struct Context {
  const Model& model;
  Graph& graph;
  int64_t& nodes_left;           ///< functions and nested loops multiply a file's nodes
  const Call* caller = nullptr;  ///< inside a function, the node that called it
  int depth = 0;
};

/// Adds a body's nodes to the graph. Missing inputs at the end are absent.
Exprs convert_body(Context context, const Body& body, const Exprs& inputs, const Exprs& captures);

/// One node with its operands and attributes.
class Call : public importing::Call {
 public:
  /// `captures` has one list per attribute.
  Call(const Context& context, const Node& node, Exprs inputs, std::vector<Exprs> captures)
      : importing::Call(context.graph, node.opset, std::move(inputs)),
        context_(context),
        node_(node),
        captures_(std::move(captures)) {}

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] size_t output_count() const { return node_.outputs.size(); }
  [[nodiscard]] bool wants(size_t output) const {
    return output < output_count() && !node_.outputs[output].empty();
  }

  /// A list that older opsets give as an attribute and newer ones as an input.
  [[nodiscard]] std::optional<Ints> list(std::string_view name, size_t index) const;

  /// Null if absent.
  [[nodiscard]] const Attribute* attribute(std::string_view name) const;
  [[nodiscard]] int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  [[nodiscard]] bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback) != 0;
  }
  [[nodiscard]] float real(std::string_view name, float fallback) const;
  [[nodiscard]] std::string_view text(std::string_view name, std::string_view fallback) const;
  [[nodiscard]] Ints ints(std::string_view name, Ints fallback = {}) const;
  [[nodiscard]] Element element(std::string_view name, Element fallback) const;
  [[nodiscard]] const Body& body(std::string_view name) const;
  /// The values of that body's captures.
  [[nodiscard]] const Exprs& captures(std::string_view name) const;

 private:
  const Context& context_;
  const Node& node_;
  std::vector<Exprs> captures_;
};

using Converters = std::vector<Converter<Call>>;
Converters control_converters();
Converters dynamic_converters();
Converters indexing_converters();
Converters math_converters();
Converters network_converters();
Converters norm_converters();
Converters quantised_converters();
Converters resampling_converters();
Converters signal_converters();
Converters tensor_converters();
Converters transformer_converters();

}  // namespace sluice::onnx
