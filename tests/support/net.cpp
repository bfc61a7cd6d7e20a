#include "tests/support/net.hpp"

#include <algorithm>

#include "core/compiler/compile.hpp"
#include "core/compiler/print.hpp"
#include "core/graph/interpret.hpp"
#include "core/runtime/verify.hpp"

namespace sluice::test {

int64_t Net::pick(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % (high - low + 1));
}

Ints Net::permutation(size_t rank) {
  Ints order = plain_order(rank);
  std::shuffle(order.begin(), order.end(), random);
  return order;
}

Tensor Net::noise(const Shape& shape, float scale) {
  Tensor tensor({Element::f32, shape});
  for (float& value : tensor.as<float>()) value = scale * (static_cast<float>(random()) * 0x1p-31F - 1);
  return tensor;
}

ValueId Net::input(const Shape& shape) { return input(noise(shape)); }

ValueId Net::input(const Tensor& tensor) {
  data.push_back(tensor);
  return add_input("in" + std::to_string(inputs().size()), tensor.type());
}

ValueId Net::unary(ops::UnaryKind kind, ValueId x, float alpha, float beta) {
  return add(ops::Unary{kind, alpha, beta}, {x});
}

ValueId Net::slice(ValueId x, size_t axis, int64_t start, int64_t size, int64_t step) {
  ops::Slice op{Ints(type(x).rank(), 0), Ints(type(x).rank(), 1), shape(x)};
  op.starts[axis] = start;
  op.steps[axis] = step;
  op.sizes[axis] = size;
  return add(op, {x});
}

ValueId Net::conv(ValueId x, int64_t channels, const ops::Window& window, int64_t groups) {
  Shape filter{channels, shape(x)[1] / groups};
  filter.insert(filter.end(), window.size.begin(), window.size.end());
  const float scale = 2 / std::sqrt(static_cast<float>(filter[1] * element_count(window.size)));
  return add(ops::Conv{window, groups}, {x, weights(filter, scale), weights({channels})});
}

ValueId Net::conv(ValueId x, int64_t channels, int64_t size, int64_t stride, int64_t groups) {
  return conv(x, channels,
              {{size, size}, {stride, stride}, {1, 1}, {size / 2, size / 2}, {size / 2, size / 2}}, groups);
}

ValueId Net::dense(ValueId x, int64_t columns) {
  const int64_t depth = shape(x).back();
  return add(ops::MatMul{}, {x, weights({depth, columns}, 2 / std::sqrt(static_cast<float>(depth)))});
}

testing::AssertionResult matches_reference(const Net& net, const std::shared_ptr<Device>& device,
                                           const CompileOptions& options, double tolerance) {
  const std::vector<Tensor> expected = interpret(net, net.data);
  const std::vector<Tensor> actual = run_once(net, net.data, device, options);
  for (size_t i = 0; i < expected.size(); ++i) {
    const double error = relative_error(actual.at(i), expected[i]);
    if (error > tolerance) {
      return testing::AssertionFailure()
             << "output " << i << " is off by " << error << " on " << device->summary() << '\n'
             << to_text(net);
    }
  }
  return testing::AssertionSuccess();
}

Program program_of(const Graph& graph, const Device& device, const CompileOptions& options) {
  return compile(graph, device.target(), options).partitions.front().program.value();
}

int count(const Program& program, CommandKind kind) {
  return std::count_if(program.commands.begin(), program.commands.end(),
                       [&](const Command& c) { return c.kind == kind; });
}

int count(const Program& program, std::string_view kernel) {
  return std::count_if(program.commands.begin(), program.commands.end(),
                       [&](const Command& c) { return c.kernel == kernel; });
}

int moves(const Program& program) {
  return count(program, CommandKind::copy) + count(program, CommandKind::reorder);
}

}  // namespace sluice::test
