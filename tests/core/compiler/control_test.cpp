#include "core/graph/ops/control.hpp"

#include "core/base/cancel.hpp"
#include "core/base/error.hpp"
#include "core/compiler/compile.hpp"
#include "core/graph/interpret.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/recurrent.hpp"
#include "core/program/check.hpp"
#include "core/runtime/verify.hpp"
#include "devices/registry.hpp"
#include "tests/support/net.hpp"

namespace sluice::test {
namespace {

using namespace ops;

Values controls(Net& net, int64_t trips) {
  return {net.add_constant(Tensor::ints({trips})), net.add_constant(Tensor::scalar(Element::boolean, 1))};
}

void expect_decomposition_agrees(const Net& whole) {
  Net parts = whole;
  const Node node = whole.nodes().back();
  Values results;
  ASSERT_TRUE(node.op.decompose(parts, node.inputs, results));
  for (const ValueId result : results) parts.output(result);
  const std::vector<Tensor> both = interpret(parts, parts.data);
  for (size_t i = 0; i < results.size(); ++i)
    EXPECT_LT(relative_error(both[results.size() + i], both[i]), 1e-5) << i;
}

TEST(Loop, TakesSlicesOfAnyWidthAtAnyStepInEitherDirection) {
  const auto taken = [](const Slicing& slicing, Collect order) {
    Net net;
    Values operands = controls(net, -1);
    operands.push_back(net.input(Tensor::ints(counting(0, 7))));
    const Subgraph body =
        make_body({{Element::i64, {slicing.size}}}, [](Graph& /*graph*/, const Exprs& in) { return in; });
    net.output(net.add(Loop{body, {{Feed::sliced, 0, slicing}}, {{order}}}, operands));
    EXPECT_TRUE(matches_reference(net, open_device("cpu"), {.disabled_passes = {"shape-loops"}}));
    return interpret(net, net.data)[0].to_ints();
  };
  EXPECT_EQ(taken({0, 1, 2, 3}, Collect::joined), (Ints{1, 2, 3, 3, 4, 5}));
  EXPECT_EQ(taken({0, -2, -3, 2}, Collect::joined), (Ints{5, 6, 2, 3}));
  EXPECT_EQ(taken({0, 0, 2, 2, 2}, Collect::joined_backwards), (Ints{2, 3, 0, 1}));
  EXPECT_EQ(taken({0, 6, 1, 2}, Collect::joined), Ints{});
}

/// Two carried values that swap, a sliced input with its own weights, an invariant, the index and perhaps a
/// condition.
Net random_loop(unsigned seed) {
  Net net(seed);
  const Shape part{net.pick(1, 3), net.pick(1, 3), 4};
  const int64_t axis = net.pick(0, 1);
  const int64_t step = net.one_of<int64_t>({part[axis], 1, 2, -1, -part[axis]});
  const Slicing slicing{axis, step < 0 ? -part[axis] - net.pick(0, 1) : net.pick(0, 1), step, part[axis]};
  Shape whole = part;
  whole[axis] = net.one_of<int64_t>({1, 4, 40});
  const bool stops = net.one_in(4);
  const Type state{Element::f32, part};
  const Subgraph body = make_body(
      {state, state, state, {Element::f32, {4}}, {Element::i64, {}}}, [&](Graph& /*graph*/, const Exprs& in) {
        const Expr given = matmul(unary(UnaryKind::sigmoid, in[0]), in[0].with(net.noise({4, 4}))) +
                           unary(UnaryKind::exp, in[3]);
        const Expr next = unary(UnaryKind::sin, given + in[1] * 0.5 + cast(in[4], Element::f32));
        return Exprs{next, in[1], given - in[2], less(in[4], in[4].scalar(5)), in[3]};
      });
  Loop loop{body,
            {{Feed::sliced, 0, slicing}, {Feed::carried, 0}, {Feed::carried, 1}, {}, {Feed::index}},
            {{Collect::last, 0}, {Collect::last, 1}, {Collect::last, 2}, {Collect::last, 4}}};
  if (stops) {
    loop.condition = 3;
  } else {
    loop.outputs.push_back({net.one_of({Collect::joined, Collect::joined_backwards}), 2, net.pick(0, 2)});
  }
  Values operands = controls(net, net.one_of<int64_t>({-1, -1, 0, 12}));
  operands.insert(operands.end(), {net.input(whole), net.input(part), net.weights(part), net.input(Shape{4}),
                                   net.add_constant(Tensor::scalar(Element::i64, 0))});
  for (const ValueId result : net.add_node(loop, operands)) net.output(result);
  return net;
}

TEST(Loop, HoistedUnrolledAndNestedFormsAgreeWithTheInterpreter) {
  const auto cpu = open_device("cpu");
  int nested = 0;
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const Net net = random_loop(seed);
    EXPECT_TRUE(matches_reference(net, cpu));
    EXPECT_TRUE(matches_reference(net, cpu, {.disabled_passes = {"shape-loops"}}));
    if (!net.nodes().back().op.as<Loop>()->condition) expect_decomposition_agrees(net);
    nested += count(program_of(net, *cpu), kControlKernel);
  }
  EXPECT_GT(nested, 5);
  EXPECT_LT(nested, 35);
}

Net endless_loop() {
  Net net;
  Values operands = controls(net, -1);
  operands.push_back(net.input(Shape{4}));
  const Subgraph body = make_body({net.type(operands.back())},
                                  [](Graph& /*graph*/, const Exprs& in) { return Exprs{in[0] + 1}; });
  net.output(net.add(Loop{body, {{Feed::carried}}, {{}}}, operands));
  return net;
}

TEST(Loop, CanBeCancelled) {
  const Net net = endless_loop();
  for (const char* device : {"cpu", "reference"}) {
    int turns = 0;
    const Cancellable scope([&] { return ++turns < 100; });
    EXPECT_THROW(run_once(net, net.data, open_device(device), {}), Error);
    EXPECT_EQ(turns, 100);
  }
}

TEST(Loop, ACommandMustCarryItsOwnBody) {
  const auto cpu = open_device("cpu");
  Program program = program_of(endless_loop(), *cpu);
  check_program(program, cpu->target());
  program.commands.back().bodies = {std::make_shared<const Program>()};
  EXPECT_THROW(check_program(program, cpu->target()), Error);
  program.commands.back().bodies.clear();
  EXPECT_THROW(check_program(program, cpu->target()), Error);
}

TEST(Recurrent, TheKernelTheReferenceAndTheLoopAgree) {
  for (unsigned seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    Net net(seed);
    const Recurrent layer{static_cast<Cell>(seed % 4), net.one_in(2)};
    const int64_t batch = net.one_of<int64_t>({1, 3, 26});
    const int64_t hidden = net.one_of<int64_t>({1, 5, 16, 19});
    const int64_t width = gate_count(layer.cell) * hidden;
    Values operands{net.transpose(net.input({batch, 3, width}), {1, 0, 2}),
                    net.weights({hidden, width}, 0.4F), net.input({batch, hidden})};
    if (layer.cell == Cell::lstm) operands.push_back(net.input({batch, hidden}));
    if (layer.cell == Cell::gru_linear_first) operands.push_back(net.weights({hidden}));
    for (const ValueId result : net.add_node(layer, operands)) net.output(result);
    EXPECT_TRUE(matches_reference(net, open_device("cpu")));
    EXPECT_EQ(program_of(net, *open_device("cpu")).commands.size(), 1U);
    expect_decomposition_agrees(net);
  }
}

TEST(Shuffle, SmallMovesTakeAnyLayoutWithoutACopy) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Net net(seed);
    const Expr x(net, net.slice(net.transpose(net.input({4, 5, 6}), net.permutation(3)), 1, 3, 3, -1));
    const Expr padded = emit(Pad{{1, 0, 2}, {0, -1, 3}, static_cast<PadMode>(seed % 5)}, {x, x.scalar(7)});
    const Expr picked = gather(padded, Ints{2, 0, -1, 2}, net.one_of<int64_t>({0, 2}));
    const Expr rows = x.with(Tensor::ints({3, 1}).reshaped({2, 1}));
    net.output(scatter_nd(picked, rows, slice(picked, 0, 1, 2)).id());
    EXPECT_TRUE(matches_reference(net, open_device("cpu"), {}, 0));
    const Program program = program_of(net, *open_device("cpu"));
    EXPECT_EQ(count(program, "shuffle"), 3);
    EXPECT_EQ(moves(program), 0);
  }
}

}  // namespace
}  // namespace sluice::test
