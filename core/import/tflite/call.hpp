#pragma once

#include "core/graph/ops/support.hpp"
#include "core/import/converters.hpp"
#include "core/import/formulas.hpp"
#include "core/import/tflite/channels.hpp"
#include "core/import/tflite/model.hpp"
#include "core/import/tflite/quantised.hpp"
#include "core/import/tflite/variables.hpp"

namespace sluice::tflite {

// The converters are written in this vocabulary.
using namespace ops;
using namespace importing;

/// Where a subgraph's ops go, and what they share.
struct Context {
  const Model& model;
  Graph& graph;
  int64_t& ops_left;  ///< nested subgraphs multiply a file's ops
  const Variables& variables;
  Exprs& values;  ///< of the variables, so far
  int depth = 0;
  bool initialises = false;  ///< the ops are those that run once, before all others
};

/// Adds the ops of a subgraph to the context's graph. Inputs and results are real numbers too.
Exprs convert_subgraph(Context context, int64_t index, const Exprs& inputs);

/// One op with its options and its operands, which are real numbers with channels last.
class Call : public importing::Call {
 public:
  Call(const Context& context, const schema::SubGraph& subgraph, const schema::Operator& op, Exprs inputs)
      : importing::Call(context.graph, context.model.code_of(op).version(), std::move(inputs)),
        context_(context),
        subgraph_(subgraph),
        op_(op) {}

  /// The same op on other operands.
  [[nodiscard]] Call with_inputs(Exprs inputs) const { return {context_, subgraph_, op_, std::move(inputs)}; }

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] const schema::Operator& op() const { return op_; }
  [[nodiscard]] size_t output_count() const { return count_of(op_.outputs()); }
  [[nodiscard]] const schema::Tensor& input_tensor(size_t index) const;
  [[nodiscard]] const schema::Tensor& output_tensor(size_t index) const;

  /// The defaults, if the op has no table of that type.
  template <class Options>
  [[nodiscard]] const Options& options() const {
    const Options* given = op_.builtin_options_as<Options>();
    return given != nullptr ? *given : *flatbuffers::GetRoot<Options>(empty_table());
  }
  [[nodiscard]] std::string_view custom_options() const { return context_.model.custom_options(op_); }

  /// An input as the file has it: a quantised one's integers.
  [[nodiscard]] Expr stored(size_t index) const { return stored_values((*this)[index], input_tensor(index)); }

 private:
  static const void* empty_table();

  const Context& context_;
  const schema::SubGraph& subgraph_;
  const schema::Operator& op_;
};

Expr clamp_between(Expr x, double low, double high);
/// The activation that many ops end in.
Expr activate(Expr x, schema::Activation activation);

using Converters = std::vector<Converter<Call>>;
Converters control_converters();
Converters detection_converters();
Converters indexing_converters();
Converters math_converters();
Converters mediapipe_converters();
Converters network_converters();
Converters recurrent_converters();
Converters resampling_converters();
Converters signal_converters();
Converters slicing_converters();
Converters suppression_converters();
Converters tensor_converters();

const ConverterTable<Call>& converters();

/// Calls the converter. Most know nothing of complex operands, whose two parts then go through one by one.
Exprs convert_by_parts(const Converter<Call>& converter, const Call& call);

/// Fails if the model is compiled for an accelerator, or has ops without a converter: one error lists them.
void require_supported(const Model& model);

}  // namespace sluice::tflite
