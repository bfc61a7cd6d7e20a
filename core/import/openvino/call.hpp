#pragma once

#include <functional>

#include "core/base/error.hpp"
#include "core/graph/ops/expr.hpp"
#include "core/import/openvino/model.hpp"
#include "core/import/results.hpp"

namespace sluice::openvino {

using namespace ops;  // the converters are written in this vocabulary
using importing::Results;

/// OpenVINO computes in f32 what a file stores in 16-bit floats.
constexpr Element computed_as(Element element) {
  return element == Element::f16 || element == Element::bf16 ? Element::f32 : element;
}

/// A float that is known to be `integers - zero_point`. The zero point may be absent.
struct Centred {
  Expr integers;
  Expr zero_point;
};

/// Where a body's layers go, and what they share.
struct Context {
  Graph& graph;
  int64_t& layers_left;                               ///< unrolled loops multiply a file's layers
  std::function<Expr(const Layer&, Expr)> variables;  ///< reads and assigns; only the network itself has any
  std::map<ValueId, Centred> centred;
};

/// Adds a body's layers to the graph: from its parameters' values to its results'.
Exprs convert_body(Context context, const Body& body, const Exprs& parameters);

/// One layer with its operands: what a converter works from.
class Call {
 public:
  Call(Context& context, const Layer& layer, Exprs inputs)
      : context_(context), layer_(layer), inputs_(std::move(inputs)) {}

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] const Layer& layer() const { return layer_; }
  [[nodiscard]] int64_t opset() const { return layer_.opset; }
  /// The layer's attributes.
  const Attributes* operator->() const { return &layer_.attributes; }

  [[nodiscard]] const Exprs& inputs() const { return inputs_; }
  [[nodiscard]] Expr optional(size_t index) const { return index < inputs_.size() ? inputs_[index] : Expr(); }
  Expr operator[](size_t index) const;
  /// An input whose value the import needs. May throw NeedsValues.
  [[nodiscard]] Tensor fixed(size_t index) const;
  [[nodiscard]] Ints fixed_ints(size_t index) const { return fixed(index).to_ints(); }
  [[nodiscard]] int64_t fixed_integer(size_t index) const;
  [[nodiscard]] float fixed_number(size_t index) const;
  /// The shape of an input whose sizes the import needs.
  [[nodiscard]] Shape fixed_shape(size_t index) const;

  [[nodiscard]] Expr constant(Tensor tensor) const {
    return {context_.graph, context_.graph.add_constant(std::move(tensor))};
  }

 private:
  Context& context_;
  const Layer& layer_;
  Exprs inputs_;
};

/// An elementwise op on the first two inputs.
Expr broadcasting(BinaryKind kind, const Call& call);

struct Converter {
  std::string_view type;
  Results (*convert)(const Call&);
  int64_t first_opset = 1;  ///< earlier versions of the op mean something else
};

using Converters = std::vector<Converter>;
Converters control_converters();
Converters detection_converters();
Converters math_converters();
Converters network_converters();
Converters quantised_converters();
Converters tensor_converters();

}  // namespace sluice::openvino
