#include <algorithm>
#include <set>

#include "core/graph/ops/narrow.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/graph/ops/support.hpp"
#include "tests/devices/cases.hpp"

// The planners and the checker of bands all believe `Op::input_region`. Here it is held against what the ops
// compute.

namespace sluice::test {
namespace {

Tensor random_tensor(Net& net, const Type& type) { return net.noise(type.shape, 100).cast(type.element); }

void copy_region(const Region& region, const Tensor& from, const Tensor& to) {
  Shape sizes;
  ops::Placement place{0, dense_strides(from.shape())};
  for (size_t axis = 0; axis < region.size(); ++axis) {
    ASSERT_TRUE(region[axis].begin >= 0 && region[axis].end <= from.shape()[axis]);
    sizes.push_back(region[axis].end - region[axis].begin);
    place.offset += region[axis].begin * place.strides[axis];
  }
  ops::copy_block(sizes, from, place, to, place);
}

/// The result, with zeros outside `region`.
std::string result_within(const Region& region, const Op& op, Tensors inputs) {
  const Tensor whole = op.run(inputs)[0];
  const Tensor part(whole.type());
  copy_region(region, whole, part);
  return std::string(part.bytes());
}

/// Replaces all that a random part of the result is said not to read. True if the rest of it then changed.
bool check_a_region(Net& net, const Node& node) {
  const std::vector<Operand> operands = net.operands(node.inputs);
  const Region whole = whole_region(net.shape(node.outputs[0]));
  Region wanted = whole;
  for (Interval& part : wanted) {
    part.begin = net.pick(0, part.end - 1);
    part.end = net.pick(part.begin + 1, part.end);
  }
  std::vector<Tensor> inputs;
  std::vector<Tensor> others;
  for (size_t operand = 0; operand < operands.size(); ++operand) {
    inputs.push_back(random_tensor(net, operands[operand].type));
    others.push_back(random_tensor(net, operands[operand].type));
    copy_region(node.op.input_region(operands, operand, wanted), inputs.back(), others.back());
  }
  EXPECT_TRUE(result_within(wanted, node.op, inputs) == result_within(wanted, node.op, others))
      << node.op.name();
  return result_within(whole, node.op, inputs) != result_within(whole, node.op, others);
}

void narrow_case(Net& net) {
  const int64_t groups = net.pick(1, 3);
  Shape shape{net.pick(1, 2), 2 * groups};
  const ops::Window window = random_window(net, shape, 8, false);
  const int64_t axis = net.pick(0, std::ssize(shape) - 1);
  const Shape each = net.one_in(3) ? Shape{} : Shape{shape[axis]};
  const auto input = [&](Element element, const Shape& of) { return net.input(Tensor({element, of})); };
  const Values levels{net.input(each), input(Element::u8, each)};

  const ValueId spread = net.add(ops::Broadcast{shape}, {net.input(with_unit_axes(net, shape))});
  const ValueId bytes = net.add(ops::Quantize{axis}, {spread, levels[0], levels[1]});
  ops::ChainStep lookup{.kind = ops::StepKind::lookup, .table = std::vector<uint8_t>(ops::kLevels)};
  std::ranges::generate(lookup.table, [&] { return net.pick(0, 255); });
  net.add(ops::Cast{Element::bf16},
          {net.add(ops::Dequantize{axis}, {net.add(ops::Chain{{lookup}}, {bytes}), levels[0], levels[1]})});
  const ValueId weights = input(Element::i8, ops::joined({3 * groups, 2}, window.size));
  net.add(ops::NarrowConv{{window, groups}}, {bytes, weights, net.input(Shape{3 * groups}),
                                              net.input(Shape{3 * groups}), input(Element::u8, {})});
}

TEST(InputRegion, HoldsAllThatAPartOfTheResultDependsOn) {
  std::set<std::string_view> shown;  // the ops for which a region left out something that they read
  for (unsigned seed = 0; seed < 20; ++seed) {
    for (const auto build : {conv_case, depthwise_case, separable_case, elementwise_case, narrow_case}) {
      SCOPED_TRACE(seed);
      Net net(seed);
      build(net);
      for (const Node& node : net.nodes()) {
        if (node.op.locality() != Locality::none && check_a_region(net, node)) shown.insert(node.op.name());
      }
    }
  }
  EXPECT_EQ(shown, (std::set<std::string_view>{"Binary", "Broadcast", "Cast", "Chain", "Conv", "Dequantize",
                                               "NarrowConv", "Pool", "Quantize", "Resize", "Unary"}));
}

}  // namespace
}  // namespace sluice::test
