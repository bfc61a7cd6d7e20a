#pragma once

#include <hwy/targets.h>

#include <algorithm>

#include "core/program/target.hpp"
#include "devices/cpu/cpu_device.hpp"
#include "tests/devices/cases.hpp"

namespace sluice::test {

using ops::BinaryKind;
using ops::UnaryKind;

inline ValueId doubled(Net& net, ValueId x) {
  ops::Resize resize;
  for (const int64_t axis : {2, 3}) {
    const auto size = static_cast<int32_t>(net.shape(x)[axis]);
    ops::ResampledAxis& table = resize.axes.emplace_back(ops::ResampledAxis{axis, 2});
    for (int32_t i = 0; i < 2 * size; ++i) {
      table.sources.insert(table.sources.end(), {i / 2, std::min((i + 1) / 2, size - 1)});
      table.weights.insert(table.weights.end(), {0.75F, 0.25F});
    }
  }
  return net.add(resize, {x});
}

inline ValueId shuffled(Net& net, ValueId x) {
  const Shape s = net.shape(x);
  const ValueId both = net.concat({x, net.conv(x, s[1])}, 1);
  const ValueId dealt = net.transpose(net.reshape(both, {s[0], 2, s[1], s[2], s[3]}), {0, 2, 1, 3, 4});
  return net.conv(net.reshape(dealt, {s[0], 2 * s[1], s[2], s[3]}), s[1]);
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
