#pragma once

#include <hwy/targets.h>

#include <algorithm>

#include "core/program/target.hpp"
#include "devices/cpu/cpu_device.hpp"
#include "tests/support/net.hpp"

// Random shapes, strides and epilogues for the tests of the CPU's kernels.

namespace sluice::test {

using ops::BinaryKind;
using ops::UnaryKind;

/// An input that the kernel sees through a view: cut from a larger tensor whose axes lie in another order.
inline ValueId strided_input(Net& net, const Shape& shape) {
  if (net.one_in(4)) return net.input(shape);
  const Ints order = shape.size() == 4 && net.one_in(2) ? Ints{0, 2, 3, 1} : net.permutation(shape.size());
  Shape stored;
  Ints back(shape.size());
  ops::Slice cut{{}, Ints(shape.size(), 1), shape};
  for (size_t axis = 0; axis < shape.size(); ++axis) cut.starts.push_back(net.one_in(3) ? net.pick(1, 2) : 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    stored.push_back(shape[order[axis]] + cut.starts[order[axis]]);
    back[order[axis]] = static_cast<int64_t>(axis);
  }
  return net.add(cut, {net.transpose(net.input(stored), back)});
}

/// Makes the kernel write between two neighbours that are already there, so that a stray store shows.
inline void guarded_output(Net& net, ValueId result, size_t axis) {
  Shape shape = net.shape(result);
  shape[axis] = net.pick(1, 3);
  const ValueId before = net.unary(UnaryKind::neg, net.input(shape));
  const ValueId after = net.unary(UnaryKind::abs, net.input(shape));
  net.output(net.binary(BinaryKind::add, before, after));
  net.output(net.concat({before, result, after}, static_cast<int64_t>(axis)));
}

inline Shape with_unit_axes(Net& net, Shape shape) {
  for (int64_t& size : shape) size = net.one_in(3) ? 1 : size;
  return shape;
}

inline ValueId random_epilogue(Net& net, ValueId value) {
  for (int64_t steps = net.pick(0, 3); steps > 0; --steps) {
    const Shape shape = net.shape(value);
    switch (net.pick(0, 3)) {
      case 0: value = net.unary(UnaryKind::clip, value, -0.5F, net.one_of({1.0F, INFINITY})); break;
      case 1:
        value = net.unary(net.one_of({UnaryKind::silu, UnaryKind::hard_swish, UnaryKind::leaky_relu}), value,
                          0.2F, 0.5F);
        break;
      case 2: value = net.binary(BinaryKind::add, strided_input(net, shape), value); break;
      default:
        value = net.binary(net.one_of({BinaryKind::prelu, BinaryKind::mul}), value,
                           net.input(with_unit_axes(net, shape)));
    }
  }
  return value;
}

/// A window, with the input's spatial sizes appended to `shape`.
inline ops::Window random_window(Net& net, Shape& shape, int64_t largest, bool small_pads) {
  ops::Window window;
  const int64_t axes = net.one_in(6) ? 1 : 2;
  const bool common = net.one_in(2);
  const int64_t size = net.one_of({1, 3, 3, 5});
  for (int64_t axis = 0; axis < axes; ++axis) {
    window.size.push_back(common ? size : net.pick(1, 4));
    window.strides.push_back(net.pick(1, common ? 2 : 3));
    window.dilations.push_back(common ? 1 : net.pick(1, 2));
    const int64_t most = small_pads ? window.size.back() / 2 : 3;
    window.pad_before.push_back(common ? size / 2 : net.pick(0, most));
    window.pad_after.push_back(common ? size / 2 : net.pick(0, most));
    const int64_t least = (window.size.back() - 1) * window.dilations.back() + 1;
    shape.push_back(least + net.pick(0, axis + 1 == axes ? largest : 4));
  }
  return window;
}

/// Every instruction set that this processor has.
class CpuKernels : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(GetParam());
    device_ = cpu::make_device();
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  void check_random_cases(std::string_view kernel, void (*build)(Net&), unsigned cases = 60) {
    for (unsigned seed = 0; seed < cases; ++seed) {
      Net net(seed + cases * static_cast<unsigned>(__builtin_ctzll(GetParam())));
      build(net);
      const Program program = program_of(net, *device_);
      // With short vectors, Winograd's method takes some of the plain convolutions.
      ASSERT_GE(count(program, kernel) + (kernel == "conv" ? count(program, "winograd") : 0), 1)
          << "seed " << seed;
      ASSERT_EQ(count(program, "reference"), 0) << "seed " << seed;
      ASSERT_TRUE(matches_reference(net, device_)) << "seed " << seed;
    }
  }

  std::shared_ptr<Device> device_;
};

}  // namespace sluice::test
