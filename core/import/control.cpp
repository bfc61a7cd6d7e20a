#include "core/import/control.hpp"

#include <algorithm>
#include <exception>

#include "core/graph/ops/support.hpp"
#include "core/import/geometry.hpp"
#include "core/import/known.hpp"

namespace sluice::importing {
namespace {

using namespace ops;

constexpr int64_t kMaxUnrolledTrips = 1024;

/// `outer` has, for each input, the operand that it always equals, if there is one.
Subgraph close_over(const Exprs& outer, const Types& types, const BodyBuilder& build) {
  try {
    return make_body(types, [&](Graph& body, Exprs inputs) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (outer[i] && outer[i].constant()) inputs[i] = inputs[i].with(outer[i].constant());
      }
      return build(body, inputs);
    });
  } catch (const NeedsValues& needs) {
    for (const size_t input : needs.inputs) {
      if (outer[input]) static_cast<void>(required_value(outer[input]));
    }
    fail("a size inside the body changes from turn to turn, or with the data, where that is not supported");
  }
}

/// Iterates to a fixed point: rebuilds the body until the types of its carried inputs cover every size that
/// they take.
Subgraph infer_body(const Loop& loop, const Exprs& operands, const BodyBuilder& build) {
  Types types;
  Exprs outer;
  for (size_t i = 0; i < loop.inputs.size(); ++i) {
    const Expr operand = operands[Loop::kControls + i];
    const LoopInput& input = loop.inputs[i];
    types.push_back(operand.type());
    if (input.feed == Feed::sliced) types.back().shape[input.slicing.axis] = input.slicing.size;
    outer.push_back(input.feed == Feed::invariant ? operand : Expr());
  }
  while (true) {
    Subgraph body = close_over(outer, types, build);
    const Types before = types;
    for (size_t i = 0; i < types.size(); ++i) {
      const LoopInput& input = loop.inputs[i];
      if (input.feed != Feed::carried) continue;
      require(input.from < body->outputs().size(), "the body has no result {}", input.from);
      types[i] = either_type(types[i], body->type(body->outputs()[input.from].value));
    }
    if (types == before) return body;
  }
}

bool is_always_true(const Graph& body, size_t result) {
  const Tensor flag = result < body.outputs().size() ? body.constant(body.outputs()[result].value) : Tensor();
  return flag && flag.to_ints() == Ints{1};
}

Expr direction_of(Expr stacked, int64_t direction) { return squeeze(slice(stacked, 0, direction, 1), {0}); }

}  // namespace

Exprs add_loop(Loop loop, Exprs operands, const BodyBuilder& build) {
  require(ids(operands).size() == Loop::kControls + loop.inputs.size(),
          "the operands do not match the body's inputs");
  operands[0] = reshape(cast(operands[0], Element::i64), {});
  operands[1] = reshape(cast(operands[1], Element::boolean), {});
  for (size_t i = 0; i < loop.inputs.size(); ++i) {
    Slicing& slicing = loop.inputs[i].slicing;
    if (loop.inputs[i].feed != Feed::sliced) continue;
    slicing.axis = operands[Loop::kControls + i].axis(slicing.axis);
    slicing.check();
  }
  // The number of iterations is a size of whatever is joined.
  if (std::ranges::any_of(loop.outputs,
                          [](const LoopOutput& output) { return output.collect != Collect::last; })) {
    specialise_on(operands[0]);
    specialise_on(operands[1]);
  }
  const int64_t trips = loop.max_iterations(operands[0].graph().operands(ids(operands))).value_or(INT64_MAX);
  const bool can_unroll = trips > 0 && trips <= kMaxUnrolledTrips;

  std::exception_ptr failure;
  try {
    loop.body = infer_body(loop, operands, build);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  if (can_unroll && (failure || !has_static_sizes(*loop.body))) {
    if (std::optional<Exprs> results = loop.unroll(operands, trips, build)) return *results;
  }
  if (failure) std::rethrow_exception(failure);

  if (loop.condition && is_always_true(*loop.body, *loop.condition)) loop.condition.reset();
  for (LoopOutput& output : loop.outputs) {
    if (output.collect == Collect::last || output.from >= loop.body->outputs().size()) continue;
    output.axis =
        resolve_axis(output.axis, std::ssize(loop.body->shape(loop.body->outputs()[output.from].value)));
  }
  return emit_all(loop, operands);
}

Exprs add_if(Expr condition, const Exprs& operands, const BodyBuilder& if_true, const BodyBuilder& if_false) {
  condition = reshape(cast(condition, Element::boolean), {});
  specialise_on(condition);
  if (const Tensor flag = condition.constant())
    return (flag.to_ints()[0] != 0 ? if_true : if_false)(condition.graph(), operands);
  Types types;
  for (const ValueId operand : ids(operands)) types.push_back(condition.graph().type(operand));
  const If op{close_over(operands, types, if_true), close_over(operands, types, if_false)};
  Exprs all = operands;
  all.insert(all.begin(), condition);
  return emit_all(op, all);
}

void add_state(Signature& signature, const std::string& name, const Type& type) {
  check_limits(type);
  signature.state.push_back({signature.inputs.size(), signature.outputs.size()});
  signature.inputs.push_back({name, type});
  signature.outputs.push_back({name + ".next", type});
}

Exprs add_recurrent(const RecurrentLayer& layer) {
  const int64_t directions = std::ssize(layer.backwards);
  require(layer.x.rank() == 3 && layer.input_weights.rank() == 3 && layer.state_weights.rank() == 3 &&
              layer.state_weights.size(0) == directions,
          "the sequence and the weights must have rank 3, with {} sets of weights", directions);
  const int64_t hidden = layer.state_weights.size(2);
  const int64_t width = gate_count(layer.cell) * hidden;
  const Element element = layer.x.element();
  const Element wide = compute_element(element);

  std::vector<Exprs> results(layer.cell == Cell::lstm ? 3 : 2);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const auto own = [&](Expr stacked) { return cast(direction_of(stacked, direction), wide); };
    const Expr bias = own(layer.bias);
    const Expr product = matmul(cast(layer.x, wide), swap_axes(own(layer.input_weights), 0, 1));
    Exprs operands{product + slice(bias, 0, 0, width), swap_axes(own(layer.state_weights), 0, 1),
                   own(layer.state)};
    if (layer.cell == Cell::lstm) operands.push_back(own(layer.cell_state));
    if (layer.cell == Cell::gru_linear_first) operands.push_back(slice(bias, 0, width, hidden));
    CellVariant variant = layer.variants.at(direction);
    if (variant.peepholes) variant.peepholes = own(variant.peepholes);
    const RecurrentResults made = recur({layer.cell, layer.backwards[direction]}, variant, operands);
    results[0].push_back(unsqueeze(made.all, {1}));
    results[1].push_back(unsqueeze(made.last, {0}));
    if (made.cell) results[2].push_back(unsqueeze(made.cell, {0}));
  }
  Exprs stacked;
  for (const Exprs& parts : results) stacked.push_back(cast(concat(parts, stacked.empty() ? 1 : 0), element));
  return stacked;
}

std::vector<bool> parse_directions(std::string_view name) {
  const size_t choice = parse_enum("direction", name, {"forward", "reverse", "bidirectional"});
  return choice == 2 ? std::vector{false, true} : std::vector{choice == 1};
}

CellVariant::Function parse_activation(Cell cell, size_t role, std::string name,
                                       std::span<const float>& alphas, std::span<const float>& betas) {
  using enum UnaryKind;
  struct Named {
    std::string_view name;
    CellVariant::Function function;  // with the default parameters
    int parameters = 0;
  };
  static constexpr std::array<Named, 11> kFunctions{{
      {"relu", {[](Expr x, float, float) { return relu(x); }}},
      {"tanh", {[](Expr x, float, float) { return unary(tanh, x); }}},
      {"sigmoid", {[](Expr x, float, float) { return unary(sigmoid, x); }}},
      {"softplus", {[](Expr x, float, float) { return unary(softplus, x); }}},
      {"softsign", {[](Expr x, float, float) { return x / (unary(abs, x) + 1); }}},
      {"leakyrelu", {[](Expr x, float a, float) { return unary(leaky_relu, x, a); }, 0.01F}, 1},
      {"elu", {[](Expr x, float a, float) { return unary(elu, x, a, 1); }, 1}, 1},
      {"thresholdedrelu",
       {[](Expr x, float a, float) { return select(less(x.scalar(a), x), x, x.scalar(0)); }, 1},
       1},
      {"affine", {[](Expr x, float a, float b) { return x * a + b; }, 1, 0}, 2},
      {"scaledtanh", {[](Expr x, float a, float b) { return unary(tanh, x * b) * a; }, 1, 1}, 2},
      {"hardsigmoid", {[](Expr x, float a, float b) { return unary(hard_sigmoid, x, a, b); }, 0.2F, 0.5F}, 2},
  }};
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (name == (role == 0 && cell != Cell::rnn ? "sigmoid" : "tanh")) return {};
  const auto* found = std::ranges::find(kFunctions, name, &Named::name);
  require(found != kFunctions.end(), "the activation '{}' is not supported", name);
  const auto take = [](std::span<const float>& from, float& parameter) {
    if (from.empty()) return;
    parameter = from.front();
    from = from.subspan(1);
  };
  CellVariant::Function function = found->function;
  if (found->parameters > 0) take(alphas, function.alpha);
  if (found->parameters > 1) take(betas, function.beta);
  return function;
}

}  // namespace sluice::importing
