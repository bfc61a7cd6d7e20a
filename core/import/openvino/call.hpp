#pragma once

#include <functional>

#include "core/graph/ops/support.hpp"
#include "core/import/converters.hpp"
#include "core/import/formulas.hpp"
#include "core/import/openvino/model.hpp"

namespace sluice::openvino {

// The converters are written in this vocabulary.
using namespace ops;
using namespace importing;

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

/// One layer with its operands and attributes.
class Call : public importing::Call {
 public:
  Call(Context& context, const Layer& layer, Exprs inputs)
      : importing::Call(context.graph, layer.opset, std::move(inputs)), context_(context), layer_(layer) {}

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] const Layer& layer() const { return layer_; }
  /// The layer's attributes.
  const Attributes* operator->() const { return &layer_.attributes; }

  /// The shape of an input whose sizes the import needs.
  [[nodiscard]] Shape input_shape(size_t index) const {
    require((*this)[index].is_static(),
            "the sizes of input {} depend on the data, which is not supported here", index);
    return inputs()[index].shape();
  }

 private:
  Context& context_;
  const Layer& layer_;
};

/// An elementwise op on the first two inputs.
Expr broadcasting(BinaryKind kind, const Call& call);

using Converters = std::vector<Converter<Call>>;
Converters control_converters();
Converters detection_converters();
Converters math_converters();
Converters network_converters();
Converters quantised_converters();
Converters signal_converters();
Converters tensor_converters();

}  // namespace sluice::openvino
