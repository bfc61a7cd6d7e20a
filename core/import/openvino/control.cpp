#include "core/import/control.hpp"

#include <algorithm>

#include "core/import/openvino/call.hpp"

// Loops, branches and recurrent layers.

namespace sluice::openvino {
namespace {

/// One link for each parameter, in their order.
std::vector<const PortLink*> links_by_parameter(const Body& body) {
  std::vector<const PortLink*> links(body.parameters.size());
  for (const PortLink& link : body.inputs) {
    if (links[link.inner] == nullptr || !link.outer) links[link.inner] = &link;
  }
  require(std::ranges::count(links, nullptr) == 0, "a parameter of the body is not connected");
  return links;
}

/// One link for each of the layer's outputs.
std::vector<const PortLink*> links_by_output(const Call& call, const Body& body) {
  std::vector<const PortLink*> links(call.layer().outputs.size());
  for (const PortLink& link : body.outputs) {
    if (link.outer && *link.outer < links.size()) links[*link.outer] = &link;
  }
  require(std::ranges::count(links, nullptr) == 0, "an output is not connected to the body");
  return links;
}

Results branch(const Call& call) {
  require(call.layer().bodies.size() == 2, "a branch is missing");
  const auto builder = [&call](const Body& body) {
    return [&call, &body](Graph& graph, const Exprs& values) {
      Exprs parameters;
      for (const PortLink* link : links_by_parameter(body)) {
        require(link->outer.has_value(), "a parameter of a branch is not connected");
        parameters.push_back(values[*link->outer]);
      }
      const Exprs results = convert_body({graph, call.context().layers_left}, body, parameters);
      Exprs outputs;
      for (const PortLink* link : links_by_output(call, body)) outputs.push_back(results[link->inner]);
      return outputs;
    };
  };
  return add_if(call[0], call.inputs(), builder(call.layer().bodies[0]), builder(call.layer().bodies[1]));
}

/// `start` and `end` both name elements that are taken, from the end if negative.
Slicing read_slicing(const Attributes& link, Expr whole) {
  const int64_t axis = whole.axis(link.integer("axis"));
  const int64_t step = link.integer("stride", 1);
  const int64_t size = link.integer("part_size", 1);
  const int64_t start = link.integer("start", step < 0 ? -1 : 0);
  const int64_t end = link.integer("end", step < 0 ? 0 : -1);
  Slicing{axis, start, step, size}.check();
  const int64_t back = step < 0 ? size - 1 : 0;
  if (end == (step < 0 ? 0 : -1) && (start < 0 || step > 0)) return {axis, start - back, step, size};
  const int64_t extent = whole.size(axis);
  require(extent != kDynamic, "a part of an axis whose size depends on the data cannot be sliced");
  const auto element = [&](int64_t index) {
    return std::max<int64_t>(std::min(index < 0 ? index + extent : index, extent - 1), 0);
  };
  const int64_t length = std::abs(element(end) - element(start)) + 1;
  return {axis, element(start) - back, step, size, length < size ? 0 : (length - size) / std::abs(step) + 1};
}

Results iterate(const Call& call, Expr trips, Expr start) {
  require(call.layer().bodies.size() == 1, "the body is missing");
  const Body& body = call.layer().bodies[0];
  Loop op;
  Exprs operands{trips, start};
  for (const PortLink* link : links_by_parameter(body)) {
    operands.push_back(link->outer ? call[*link->outer] : call.constant(Tensor::ints({0})));
    const auto back_edge = body.back_edges.find(link->inner);
    op.inputs.push_back(!link->outer ? LoopInput{Feed::index}
                        : link->attributes.has("axis")
                            ? LoopInput{Feed::sliced, 0, read_slicing(link->attributes, operands.back())}
                        : back_edge != body.back_edges.end()
                            ? LoopInput{Feed::carried, static_cast<uint32_t>(back_edge->second)}
                            : LoopInput{});
  }
  for (const PortLink* link : links_by_output(call, body)) {
    const Collect order =
        link->attributes.integer("stride", 1) < 0 ? Collect::joined_backwards : Collect::joined;
    op.outputs.push_back({link->attributes.has("axis") ? order : Collect::last,
                          static_cast<uint32_t>(link->inner), link->attributes.integer("axis", 0)});
  }
  for (const PortLink& link : body.outputs) {
    if (link.attributes.text("purpose", "") == "execution_condition") op.condition = link.inner;
  }
  return add_loop(op, operands, [&](Graph& graph, Exprs values) {
    for (size_t i = 0; i < values.size(); ++i) {
      const Type& declared = body.layers[body.parameters[i]].outputs[0].type;
      if (op.inputs[i].feed == Feed::index)
        values[i] = cast(reshape(values[i], Shape(declared.rank(), 1)), computed_as(declared.element));
    }
    return convert_body({graph, call.context().layers_left}, body, values);
  });
}

/// Its sliced inputs give the number of iterations; with none there is one.
Results tensor_iterator(const Call& call) {
  const auto slices = [](const Body& body) {
    return std::ranges::any_of(body.inputs, [](const PortLink& link) { return link.attributes.has("axis"); });
  };
  const int64_t trips = std::ranges::any_of(call.layer().bodies, slices) ? -1 : 1;
  return iterate(call, call.constant(Tensor::ints({trips})),
                 call.constant(Tensor::scalar(Element::boolean, 1)));
}

CellVariant read_variant(const Call& call, Cell cell) {
  CellVariant variant{{}, static_cast<float>(call->real("clip", 0))};
  const std::vector<float> alphas = call->floats("activations_alpha");
  const std::vector<float> betas = call->floats("activations_beta");
  std::span<const float> next_alpha(alphas);
  std::span<const float> next_beta(betas);
  const std::vector<std::string> names = call->words("activations");
  for (size_t role = 0; role < std::min(names.size(), variant.functions.size()); ++role)
    variant.functions.at(role) = parse_activation(cell, role, names[role], next_alpha, next_beta);
  return variant;
}

/// OpenVINO has an LSTM's gates as forget, input, candidate, output.
Expr in_gate_order(Expr stacked, Cell cell) {
  if (cell != Cell::lstm) return stacked;
  const int64_t hidden = stacked.size(1) / 4;
  Exprs gates;
  for (const int64_t gate : {1, 3, 0, 2}) gates.push_back(slice(stacked, 1, gate * hidden, hidden));
  return concat(gates, 1);
}

/// Inputs: the data, the states, a sequence's lengths, both sets of weights and the bias. A cell is a
/// sequence without the axes for steps and directions.
template <Cell kCell, bool kSequence>
Results recurrent(const Call& call) {
  const Cell cell = kCell == Cell::gru && call->flag("linear_before_reset") ? Cell::gru_linear_first : kCell;
  require(call->choice("weights_format", "fico") == "fico" && !call->flag("input_forget"),
          "this form of the layer is not supported");
  const size_t states = cell == Cell::lstm ? 2 : 1;
  const size_t first_weights = 1 + states + (kSequence ? 1 : 0);
  require(call.inputs().size() == first_weights + 3, "expected {} inputs", first_weights + 3);
  const auto data = [&](size_t input) {
    return kSequence ? swap_axes(call[input], 0, 1) : unsqueeze(call[input], {0});
  };
  const auto weights = [&](size_t number) {
    const Expr given = call[first_weights + number];
    return in_gate_order(kSequence ? given : unsqueeze(given, {0}), cell);
  };
  CellVariant variant = read_variant(call, cell);
  if (kSequence) variant.lengths = call[1 + states];
  const std::vector<bool> backwards = parse_directions(call->choice("direction", "forward"));
  Exprs results = add_recurrent({cell, backwards, std::vector(backwards.size(), variant), data(0), weights(0),
                                 weights(1), weights(2), data(1), states == 2 ? data(2) : Expr()});
  for (size_t i = 1; i < results.size(); ++i)
    results[i] = kSequence ? swap_axes(results[i], 0, 1) : squeeze(results[i], {0});
  if (kSequence) {
    results[0] = swap_axes(results[0], 0, 2);
  } else {
    results.erase(results.begin());
  }
  return results;
}

}  // namespace

Converters control_converters() {
  return {
      {"GRUCell", recurrent<Cell::gru, false>},
      {"GRUSequence", recurrent<Cell::gru, true>},
      {"If", branch},
      {"LSTMCell", recurrent<Cell::lstm, false>},
      {"LSTMSequence", recurrent<Cell::lstm, true>},
      {"Loop", [](const Call& call) { return iterate(call, call[0], call[1]); }},
      {"RNNCell", recurrent<Cell::rnn, false>},
      {"RNNSequence", recurrent<Cell::rnn, true>},
      {"TensorIterator", tensor_iterator},
  };
}

}  // namespace sluice::openvino
