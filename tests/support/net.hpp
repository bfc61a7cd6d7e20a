#pragma once

#include <gtest/gtest.h>

#include <random>

#include "core/graph/ops/linear.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/spatial.hpp"
#include "core/program/options.hpp"
#include "core/program/program.hpp"
#include "core/runtime/device.hpp"

namespace sluice::test {

/// A graph under construction, with seeded random data for its inputs and weights.
class Net : public Graph {
 public:
  explicit Net(unsigned seed = 0) : random(seed) {}

  /// Both ends are included.
  int64_t pick(int64_t low, int64_t high);
  bool one_in(int64_t odds) { return pick(1, odds) == 1; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return *(choices.begin() + pick(0, std::ssize(choices) - 1));
  }
  Ints permutation(size_t rank);
  Tensor noise(const Shape& shape, float scale = 1);

  ValueId input(const Shape& shape);
  ValueId input(const Tensor& tensor);
  ValueId weights(const Shape& shape, float scale = 1) { return add_constant(noise(shape, scale)); }
  ValueId number(double value) { return add_constant(Tensor::scalar(Element::f32, value)); }
  void output(ValueId value) { add_output("out" + std::to_string(outputs().size()), value); }

  ValueId unary(ops::UnaryKind kind, ValueId x, float alpha = 0, float beta = 0);
  ValueId binary(ops::BinaryKind kind, ValueId a, ValueId b) { return add(ops::Binary{kind}, {a, b}); }
  ValueId reshape(ValueId x, const Shape& shape) { return add(ops::Reshape{shape}, {x}); }
  ValueId transpose(ValueId x, const Ints& order) { return add(ops::Transpose{order}, {x}); }
  ValueId concat(const Values& parts, int64_t axis) { return add(ops::Concat{axis}, parts); }
  ValueId slice(ValueId x, size_t axis, int64_t start, int64_t size, int64_t step = 1);
  ValueId conv(ValueId x, int64_t channels, const ops::Window& window, int64_t groups = 1);
  /// A square window, padded to keep the size at stride 1.
  ValueId conv(ValueId x, int64_t channels, int64_t size = 1, int64_t stride = 1, int64_t groups = 1);
  /// A product with constant weights.
  ValueId dense(ValueId x, int64_t columns);

  std::mt19937 random;
  std::vector<Tensor> data;  ///< one tensor per input
};

/// Whether the compiled graph gives what the interpreter gives for the graph as it was built.
testing::AssertionResult matches_reference(const Net& net, const std::shared_ptr<Device>& device,
                                           const CompileOptions& options = {}, double tolerance = 2e-5);

/// The graph's first partition.
Program program_of(const Graph& graph, const Device& device, const CompileOptions& options = {});
int count(const Program& program, CommandKind kind);
int count(const Program& program, std::string_view kernel);
/// Copies and reorders.
int moves(const Program& program);

}  // namespace sluice::test
