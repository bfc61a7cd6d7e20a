#include <unordered_map>

#include "core/import/known.hpp"
#include "core/import/tflite/call.hpp"

namespace sluice::tflite {
namespace {

/// The values of one subgraph's tensors, by number. A constant enters the graph when it is first used.
class Scope {
 public:
  Scope(const Context& context, const schema::SubGraph& subgraph) : context_(context), subgraph_(subgraph) {}

  /// Gives `value` the tensor's type. For a quantised tensor it is real numbers, or else its integers.
  void define(int64_t index, Expr value) {
    const schema::Tensor& tensor = entry_of(subgraph_.tensors(), index, "tensor");
    values_[index] = about(tensor, [&] {
      if (tensor.type() == schema::TensorType::RESOURCE) return value;
      if (is_quantised(tensor) && value.element() == Element::f32) return round_to_levels(value, tensor);
      const Element element = declared_type(tensor).element;
      require(is_float(element) == is_float(value.element()), "it is declared as {} but computed as {}",
              name_of(element), name_of(value.element()));
      if (element != value.element()) value = elementwise([&](Expr x) { return cast(x, element); }, value);
      return real_values(fold_known(value), tensor);
    });
  }

  /// An index of -1 is an absent operand.
  Exprs find(const Ints& indices) {
    Exprs found;
    for (const int64_t index : indices) {
      if (index != -1 && !values_.contains(index)) define(index, initial_value(index));
      found.push_back(index == -1 ? Expr() : values_[index]);
    }
    return found;
  }

 private:
  template <class Action>
  static Expr about(const schema::Tensor& tensor, Action action) {
    return in_context(fmt::format("tensor '{}'", text_of(tensor.name())), action);
  }

  [[nodiscard]] Expr initial_value(int64_t index) const {
    const schema::Tensor& tensor = entry_of(subgraph_.tensors(), index, "tensor");
    return about(tensor, [&] {
      Tensor data = context_.model.constant(tensor);
      // A recurrent layer's state, which is zeros at the start of each run.
      if (!data && tensor.is_variable()) data = Tensor({Element::f32, ints_of(tensor.shape())});
      require(static_cast<bool>(data), "nothing produces it");
      return Expr(context_.graph, context_.graph.add_constant(data));
    });
  }

  const Context& context_;
  const schema::SubGraph& subgraph_;
  std::unordered_map<int64_t, Expr> values_;
};

void convert_op(const Context& context, const schema::SubGraph& subgraph, const schema::Operator& op,
                Scope& scope) {
  const std::string type = context.model.type_of(op);
  const std::string label = label_of(subgraph, op);
  in_context(fmt::format("node '{}' ({})", label, type), [&] {
    require(--context.ops_left >= 0, "the model expands to too many ops");
    const Converter<Call>* converter = converters().find(type, 1);
    require(converter != nullptr, "the op is not supported");
    context.graph.set_label(label);
    const Exprs results =
        convert_by_parts(*converter, Call(context, subgraph, op, scope.find(ints_of(op.inputs()))));
    const Ints outputs = ints_of(op.outputs());
    require(outputs.size() <= results.size(), "it has {} outputs, and gives {}", outputs.size(),
            results.size());
    for (size_t i = 0; i < outputs.size(); ++i) scope.define(outputs[i], results[i]);
  });
}

}  // namespace

const ConverterTable<Call>& converters() {
  static const ConverterTable<Call> table{
      control_converters(),   detection_converters(), indexing_converters(),    math_converters(),
      mediapipe_converters(), network_converters(),   recurrent_converters(),   resampling_converters(),
      signal_converters(),    slicing_converters(),   suppression_converters(), tensor_converters(),
  };
  return table;
}

Exprs convert_subgraph(Context context, int64_t index, const Exprs& inputs) {
  require(context.depth++ <= kMaxNesting, "subgraphs are nested more than {} deep", kMaxNesting);
  const schema::SubGraph& subgraph = context.model.subgraph(index);
  const Ints input_tensors = ints_of(subgraph.inputs());
  require(ids(inputs).size() == input_tensors.size(), "a subgraph with {} inputs is given {}",
          input_tensors.size(), inputs.size());
  Scope scope(context, subgraph);
  for (size_t i = 0; i < inputs.size(); ++i) scope.define(input_tensors[i], inputs[i]);
  // A file lists its ops in the order in which they run.
  for (size_t i = 0; i < count_of(subgraph.operators()); ++i)
    convert_op(context, subgraph, *subgraph.operators()->Get(i), scope);
  return exprs(context.graph, ids(scope.find(ints_of(subgraph.outputs()))));
}

}  // namespace sluice::tflite
