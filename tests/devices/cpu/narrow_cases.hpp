#pragma once

#include "core/graph/interpret.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/runtime/verify.hpp"
#include "devices/cpu/simd/instruction_set.hpp"
#include "tests/devices/cpu/amx_emulator.hpp"
#include "tests/devices/cpu/kernel_cases.hpp"

// What the tests of the kernels on u8, bf16 and f16 share.

namespace sluice::test {

using ops::Expr;

/// A set of vectors that this processor has, with extensions that lead to microkernels of their own.
struct Processor {
  int64_t target;
  cpu::simd::InstructionSet isa;
  bool emulates_amx = false;
};

std::vector<Processor> processors();

class NarrowKernels : public testing::TestWithParam<Processor> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(GetParam().target);
    if (GetParam().emulates_amx) emulator_.emplace();
    device_ = cpu::make_device(GetParam().isa);
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  [[nodiscard]] bool multiplies(Element element) const { return device_->target().multiplies(element); }
  /// Whether layers take bf16, and not merely whether the precision is accepted.
  [[nodiscard]] static bool gains_by_bf16() { return GetParam().isa.has_fast_bf16 || GetParam().isa.has_amx; }

  std::optional<AmxEmulator> emulator_;
  std::shared_ptr<Device> device_;
};

Tensor levels(Net& net, const Shape& shape, Element element);
Expr dequantized_input(Net& net, const Shape& shape);
Expr quantized(Net& net, Expr x, Element element = Element::u8, double scale = 0.0371);
Expr round_trip(Net& net, Expr x, Element element = Element::u8);
Expr integer_weights(Net& net, const Shape& shape, int64_t axis);
Expr integer_conv(Net& net, Expr x, int64_t channels, const ops::Window& window, int64_t groups);

/// Sums that are exact here and rounded in the reference may fall on either side of a tie. Each rounding that
/// follows can make that `most` levels.
testing::AssertionResult same_levels(const Net& net, const std::shared_ptr<Device>& device, int64_t most = 1);

int64_t count_ops(const Program& program, std::string_view name);

}  // namespace sluice::test
