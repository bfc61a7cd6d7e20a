#include "core/import/control.hpp"

#include "core/import/onnx/call.hpp"

// Loops, branches and recurrent layers.

namespace sluice::onnx {
namespace {

Exprs part(const Exprs& all, size_t begin, size_t end) {
  const auto range = std::span(all).first(end).subspan(begin);
  return {range.begin(), range.end()};
}

void append(Exprs& to, const Exprs& more) { to.insert(to.end(), more.begin(), more.end()); }

Exprs convert_nested(const Call& call, std::string_view name, Graph& graph, const Exprs& inputs,
                     const Exprs& captures) {
  const Context& outer = call.context();
  require(--outer.nodes_left >= 0, "the model's loops expand to absurdly many nodes");
  return convert_body({outer.model, graph, outer.nodes_left, outer.caller, outer.depth}, call.body(name),
                      inputs, captures);
}

Results branch(const Call& call) {
  Exprs operands = call.captures("then_branch");
  const size_t split = operands.size();
  append(operands, call.captures("else_branch"));
  return add_if(
      call[0], operands,
      [&](Graph& graph, const Exprs& values) {
        return convert_nested(call, "then_branch", graph, {}, part(values, 0, split));
      },
      [&](Graph& graph, const Exprs& values) {
        return convert_nested(call, "else_branch", graph, {}, part(values, split, values.size()));
      });
}

/// The body takes the index, the condition and the carried values, and gives the condition, the carried
/// values and those to stack.
Results loop(const Call& call) {
  const size_t carried = std::max<size_t>(call.inputs().size(), 2) - 2;
  const size_t results = call.body("body").outputs.size();
  require(call.body("body").inputs.size() == carried + 2 && results > carried,
          "the body's inputs and outputs do not match {} carried values", carried);
  const Expr yes = call.constant(Tensor::scalar(Element::boolean, 1));
  const Expr start = call.optional(1) ? call[1] : yes;
  // ONNX has no mark for a loop without bound but the absent input: a negative count is no iteration.
  const Expr trips = call.optional(0) ? relu(call[0]) : call.constant(Tensor::scalar(Element::i64, -1));
  // The body runs only while its condition is true.
  Exprs operands{trips, start, call.constant(Tensor::scalar(Element::i64, 0)), broadcast(yes, start.shape())};
  Loop op{{}, {{Feed::index}, {}}, {}, 0};
  for (uint32_t i = 1; i < results; ++i) {
    op.outputs.push_back({i <= carried ? Collect::last : Collect::joined, i});
    if (i > carried) continue;
    op.inputs.push_back({Feed::carried, i});
    operands.push_back(call[i + 1]);
  }
  append(operands, call.captures("body"));
  op.inputs.resize(operands.size() - Loop::kControls);
  return add_loop(op, operands, [&](Graph& graph, const Exprs& values) {
    Exprs made = convert_nested(call, "body", graph, part(values, 0, carried + 2),
                                part(values, carried + 2, values.size()));
    static_cast<void>(ids(made));
    for (size_t i = carried + 1; i < results; ++i) made[i] = unsqueeze(made[i], {0});
    return made;
  });
}

Ints one_each(const Call& call, std::string_view name, size_t count) {
  Ints values = call.ints(name, Ints(count, 0));
  require(values.size() == count, "the attribute '{}' must have {} entries", name, count);
  return values;
}

Results scan(const Call& call) {
  const size_t inputs = call.inputs().size();
  const size_t results = call.body("body").outputs.size();
  const auto scanned = static_cast<size_t>(call.integer("num_scan_inputs"));
  require(scanned > 0 && scanned <= inputs && inputs - scanned <= results &&
              call.body("body").inputs.size() == inputs,
          "the body's inputs and outputs do not match the node's");
  const size_t carried = inputs - scanned;
  const Ints input_axes = one_each(call, "scan_input_axes", scanned);
  const Ints input_directions = one_each(call, "scan_input_directions", scanned);
  const Ints output_axes = one_each(call, "scan_output_axes", results - carried);
  const Ints output_directions = one_each(call, "scan_output_directions", results - carried);

  Loop op;
  Exprs operands{call.constant(Tensor::scalar(Element::i64, -1)),
                 call.constant(Tensor::scalar(Element::boolean, 1))};
  append(operands, call.inputs());
  append(operands, call.captures("body"));
  for (uint32_t i = 0; i < carried; ++i) {
    op.inputs.push_back({Feed::carried, i});
    op.outputs.push_back({Collect::last, i});
  }
  for (size_t i = 0; i < scanned; ++i) {
    require(may_equal(call[carried + i].size(input_axes[i]), call[carried].size(input_axes[0])),
            "the sequences differ in length");
    op.inputs.push_back({Feed::sliced, 0,
                         input_directions[i] != 0 ? Slicing{input_axes[i], -1, -1} : Slicing{input_axes[i]}});
  }
  for (auto i = static_cast<uint32_t>(carried); i < results; ++i)
    op.outputs.push_back({output_directions[i - carried] != 0 ? Collect::joined_backwards : Collect::joined,
                          i, output_axes[i - carried]});
  op.inputs.resize(operands.size() - Loop::kControls);
  return add_loop(op, operands, [&](Graph& graph, Exprs values) {
    for (size_t i = carried; i < inputs; ++i) values[i] = squeeze(values[i], {input_axes[i - carried]});
    Exprs made =
        convert_nested(call, "body", graph, part(values, 0, inputs), part(values, inputs, values.size()));
    static_cast<void>(ids(made));
    for (size_t i = carried; i < results; ++i) made[i] = unsqueeze(made[i], {output_axes[i - carried]});
    return made;
  });
}

std::vector<CellVariant> read_variants(const Call& call, Cell cell, size_t directions) {
  const auto floats = [&](std::string_view name) {
    const Attribute* given = call.attribute(name);
    return given != nullptr ? std::span<const float>(given->floats) : std::span<const float>();
  };
  std::vector<CellVariant> variants(
      directions, {{}, call.real("clip", 0), call.flag("input_forget"), call.optional(7), call.optional(4)});
  const Attribute* names = call.attribute("activations");
  if (names == nullptr) return variants;
  const size_t roles = cell == Cell::rnn ? 1 : cell == Cell::lstm ? 3 : 2;
  require(names->strings.size() >= roles * directions, "the layer needs {} activations", roles * directions);
  std::span<const float> alphas = floats("activation_alpha");
  std::span<const float> betas = floats("activation_beta");
  for (size_t i = 0; i < roles * directions; ++i)
    variants[i / roles].functions.at(i % roles) =
        parse_activation(cell, i % roles, names->strings[i], alphas, betas);
  return variants;
}

/// ONNX keeps the input's and the state's biases apart; only a reset gate comes between them.
Expr merged_bias(Expr both, Cell cell, int64_t hidden) {
  const int64_t width = gate_count(cell) * hidden;
  require(both.rank() == 2 && both.size(1) == 2 * width, "each direction needs {} biases", 2 * width);
  const int64_t shared = cell == Cell::gru_linear_first ? width - hidden : width;
  const Expr sum = slice(both, 1, 0, shared) + slice(both, 1, width, shared);
  if (shared == width) return sum;
  return concat({sum, slice(both, 1, shared, hidden), slice(both, 1, width + shared, hidden)}, 1);
}

Results recurrent(const Call& call, Cell cell) {
  const bool batch_first = call.flag("layout");
  const auto time_first = [&](Expr value) { return batch_first ? swap_axes(value, 0, 1) : value; };
  RecurrentLayer layer{cell, parse_directions(call.text("direction", "forward"))};
  layer.variants = read_variants(call, cell, layer.backwards.size());
  layer.x = time_first(call[0]);
  layer.input_weights = call[1];
  layer.state_weights = call[2];
  const int64_t directions = std::ssize(layer.backwards);
  const int64_t hidden = call[2].size(2);
  const auto zeros = [&](const Shape& shape) { return call.constant(Tensor({layer.x.element(), shape})); };
  const auto first_state = [&](size_t input) {
    return call.optional(input) ? time_first(call[input]) : zeros({directions, layer.x.size(1), hidden});
  };
  layer.bias = merged_bias(call.optional(3) ? call[3] : zeros({directions, 2 * gate_count(cell) * hidden}),
                           cell, hidden);
  layer.state = first_state(5);
  if (cell == Cell::lstm) layer.cell_state = first_state(6);

  Exprs results = add_recurrent(layer);
  if (batch_first) results[0] = transpose(results[0], {2, 0, 1, 3});
  for (size_t i = 1; i < results.size(); ++i) results[i] = time_first(results[i]);
  return results;
}

}  // namespace

Converters control_converters() {
  using C = const Call&;
  return {
      {"GRU",
       [](C c) { return recurrent(c, c.flag("linear_before_reset") ? Cell::gru_linear_first : Cell::gru); },
       7},
      {"If", branch},
      {"LSTM", [](C c) { return recurrent(c, Cell::lstm); }, 7},
      {"Loop", loop},
      {"RNN", [](C c) { return recurrent(c, Cell::rnn); }, 7},
      {"Scan", scan, 9},
  };
}

}  // namespace sluice::onnx
