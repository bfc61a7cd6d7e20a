#include "core/import/control.hpp"

#include <utility>

#include "core/import/tflite/call.hpp"

// Branches, loops, calls and variables. The graph's bodies are closed, so the values of all variables go into
// each after its operands, and come out after its results.

namespace sluice::tflite {
namespace {

Exprs with_variables(Exprs values, const Exprs& variables) {
  values.insert(values.end(), variables.begin(), variables.end());
  return values;
}

/// Converts a subgraph into `graph`, from operands with variables to results with variables.
Exprs call_subgraph(const Call& call, int64_t index, Graph& graph, const Exprs& operands) {
  const Context& outer = call.context();
  const auto split = operands.end() - std::ssize(outer.values);
  Exprs values(split, operands.end());
  const Context inner{outer.model, graph, outer.ops_left, outer.variables, values, outer.depth};
  Exprs results = convert_subgraph(inner, index, {operands.begin(), split});
  return with_variables(std::move(results), values);
}

/// Takes the variables' new values from the end of `results`, and gives the rest.
Exprs keep_variables(const Call& call, Exprs results) {
  Exprs& values = call.context().values;
  const auto split = results.end() - std::ssize(values);
  for (size_t i = 0; i < values.size(); ++i) {
    if (call.context().variables.is_state(i)) values[i] = split[static_cast<ptrdiff_t>(i)];
  }
  results.erase(split, results.end());
  return results;
}

Results branch(const Call& call) {
  const auto& options = call.options<schema::IfOptions>();
  const auto builder = [&call](int64_t index) {
    return
        [&call, index](Graph& graph, const Exprs& given) { return call_subgraph(call, index, graph, given); };
  };
  const Expr condition = call[0];
  const Exprs operands =
      with_variables({call.inputs().begin() + 1, call.inputs().end()}, call.context().values);
  return keep_variables(call, add_if(condition, operands, builder(options.then_subgraph_index()),
                                     builder(options.else_subgraph_index())));
}

/// Whether a loop's body gives one of its inputs back as it is, as it does weights and variables' handles.
bool passes_through(const schema::SubGraph& body, size_t input) {
  return input < count_of(body.inputs()) && input < count_of(body.outputs()) &&
         body.inputs()->Get(input) == body.outputs()->Get(input);
}

/// The condition is computed before the loop, and then again at the end of each turn.
Results while_loop(const Call& call) {
  const Context& context = call.context();
  const auto& options = call.options<schema::WhileOptions>();
  const size_t count = call.inputs().size();
  // Gives the condition, and notes in `state` what it assigns.
  const auto condition_of = [&](Graph& graph, Exprs& state) {
    const Exprs results = call_subgraph(call, options.cond_subgraph_index(), graph, state);
    require(results.size() == 1 + context.values.size(), "the condition must have one result");
    std::copy(results.begin() + 1, results.end(), state.begin() + static_cast<ptrdiff_t>(count));
    return reshape(cast(results[0], Element::boolean), {});
  };
  Exprs state = with_variables(call.inputs(), context.values);
  const Expr starts = condition_of(context.graph, state);

  Loop loop{.condition = state.size()};
  for (uint32_t i = 0; i < state.size(); ++i) {
    const bool changes = i < count ? !passes_through(context.model.subgraph(options.body_subgraph_index()), i)
                                   : context.variables.is_state(i - count);
    loop.inputs.push_back({changes ? Feed::carried : Feed::invariant, i});
    if (changes) loop.outputs.push_back({Collect::last, i});
  }
  const Exprs operands = with_variables({call.constant(Tensor::ints({-1})), starts}, state);
  const Exprs results = add_loop(loop, operands, [&](Graph& graph, const Exprs& given) {
    Exprs next = call_subgraph(call, options.body_subgraph_index(), graph, given);
    require(next.size() == given.size(), "the body must have a result for each input");
    const Expr goes_on = condition_of(graph, next);
    next.push_back(goes_on);
    return next;
  });
  for (size_t i = 0; i < loop.outputs.size(); ++i) state[loop.outputs[i].from] = results[i];
  return keep_variables(call, state);
}

/// A composite names a fused op, and has a subgraph that spells it out.
Results composite(const Call& call) {
  const auto* options = call.op().builtin_options_2_as_StableHLOCompositeOptions();
  require(options != nullptr, "it has no decomposition");
  return convert_subgraph(call.context(), options->decomposition_subgraph_index(), call.inputs());
}

/// Runs the model's initialiser. What that assigns to state counts only until the stream has started.
Results call_once(const Call& call) {
  Context context = call.context();
  context.initialises = true;
  const Exprs stored = context.values;
  convert_subgraph(context, call.options<schema::CallOnceOptions>().init_subgraph_index(), {});
  for (size_t i = 0; i < context.variables.all().size(); ++i) {
    const Variables::Variable& variable = context.variables.all()[i];
    if (!variable.is_state) continue;
    context.values[i] =
        variable.starts_as_zeros ? stored[i] : select(stored.back(), stored[i], context.values[i]);
  }
  return Exprs{};
}

/// A handle is a constant that holds its variable's number.
Results variable_handle(const Call& call) {
  return call.constant(Tensor::ints({static_cast<int64_t>(call.context().variables.number_of(call.op()))}));
}

size_t variable_of(const Call& call) {
  const Tensor handle = call[0].constant();
  require(handle && handle.count() == 1, "a variable that is chosen while the model runs is not supported");
  const auto number = static_cast<size_t>(handle.to_ints()[0]);
  require(number < call.context().variables.all().size(), "input 0 is no variable");
  return number;
}

/// A quantised variable holds its integers, as the tensors that are read from it say what those stand for.
Results assign_variable(const Call& call) {
  const size_t number = variable_of(call);
  const Variables::Variable& variable = call.context().variables.all()[number];
  require(variable.is_state || call.context().initialises,
          "assigning to the variable '{}' here is not supported", variable.name);
  const Expr value = call.stored(1);
  require(!variable.is_state || value.type() == variable.type,
          "the variable '{}' is {}, and cannot become {}", variable.name, to_string(variable.type),
          to_string(value.type()));
  call.context().values[number] = value;
  return Exprs{};
}

}  // namespace

Converters control_converters() {
  return {
      {"ASSIGN_VARIABLE", assign_variable},
      {"CALL_ONCE", call_once},
      {"IF", branch},
      {"READ_VARIABLE", [](const Call& c) -> Results { return c.context().values[variable_of(c)]; }},
      {"STABLEHLO_COMPOSITE", composite},
      {"VAR_HANDLE", variable_handle},
      {"WHILE", while_loop},
  };
}

}  // namespace sluice::tflite
