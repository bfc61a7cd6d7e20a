#pragma once

#include <hwy/targets.h>

#include <algorithm>

#include "core/program/target.hpp"
#include "devices/cpu/cpu_device.hpp"
#include "tests/devices/cases.hpp"

namespace sluice::test {

using ops::BinaryKind;
using ops::UnaryKind;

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
