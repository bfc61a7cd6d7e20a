#include "devices/cpu/kernels/table.hpp"

#include "core/compiler/compile.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/program/blob.hpp"
#include "tests/devices/cpu/kernel_cases.hpp"

// The kernel table, and compiling for a processor other than this one.

namespace sluice::test {
namespace {

const cpu::InstructionSet kNeon{"neon", 4, 32};
const cpu::InstructionSet kAvx2{"avx2", 8, 16, true};
const cpu::InstructionSet kAvx512{"avx512", 16, 32, true, true, true, true};

TEST(KernelTable, GivesTheBestRowThatAnInstructionSetHas) {
  using enum Element;
  EXPECT_EQ(cpu::find_gemm(kAvx512, u8, i8).value().run, cpu::simd::u8_i8_gemm_dot);
  EXPECT_EQ(cpu::find_gemm(kAvx2, u8, i8).value().run, cpu::simd::u8_i8_gemm_widened);
  cpu::InstructionSet xeon = kAvx512;
  xeon.has_amx = true;
  EXPECT_EQ(cpu::find_gemm(xeon, u8, i8).value().run, cpu::simd::u8_i8_gemm_amx);
  EXPECT_EQ(cpu::find_gemm(xeon, u8, i8, 8).value().run, cpu::simd::u8_i8_gemm_dot);
  cpu::InstructionSet arm = kNeon;
  arm.has_dotprod = arm.has_i8mm = true;
  EXPECT_EQ(cpu::find_gemm(arm, u8, i8).value().run, cpu::simd::u8_i8_gemm_i8mm);
  EXPECT_EQ(cpu::find_gemm(arm, u8, i8, 6).value().run, cpu::simd::u8_i8_gemm_dot);
  EXPECT_FALSE(cpu::find_gemm(kNeon, u8, i8));
  EXPECT_FALSE(cpu::find_gemm(kAvx2, bf16, bf16));
  EXPECT_FALSE(cpu::find_gemm(kAvx512, u8, f32));
  EXPECT_TRUE(cpu::find_depthwise(kAvx2, u8, f32));
  EXPECT_FALSE(cpu::find_depthwise(kNeon, u8, f32));
}

TEST_P(CpuKernels, AnotherProcessorCompilesTheSameBytesForThisOne) {
  Net net;
  const ValueId x = net.conv(net.conv(net.conv(net.input({1, 3, 16, 16}), 33, 3), 33, 3), 33, 3, 1, 33);
  const ops::Expr value(net, x);
  const ops::Expr zero = value.with(Tensor::scalar(Element::u8, 100));
  const ops::Expr scale = value.scalar(0.03);
  const ops::Expr filters = value.with(net.noise({21, 33, 1, 1}, 40).cast(Element::i8));
  net.output(net.add(ops::Conv{{{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}},
                     {ops::dequantize(ops::quantize(value, scale, zero), scale, zero).id(),
                      ops::dequantize(filters, scale, {}).id(), net.weights({21})}));
  net.output(net.dense(net.reshape(x, {33, 256}), 70));
  const CompiledModel own = compile(net, device_->target());
  for (const char* kernel : {"conv", "winograd", "depthwise", "matmul"})
    EXPECT_GE(count(*own.partitions[0].program, kernel), 1) << kernel;

  const Target target = cpu::make_target(cpu::simd::native_instruction_set());
  hwy::SetSupportedTargetsForTest(GetParam() == HWY_STATIC_TARGET ? 0 : HWY_STATIC_TARGET);
  EXPECT_TRUE(write_blob(compile(net, target)) == write_blob(own));
}

/// The kernel and the size of the packed weights of a padded 3x3 convolution.
std::pair<std::string, uint64_t> packing_of(const Target& target, int64_t batch, int64_t channels,
                                            int64_t side) {
  const Op conv = ops::Conv{{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}};
  const Type image{Element::f32, {batch, channels, side, side}};
  const Tensor constant = Tensor::scalar(Element::f32, 0);  // choosing does not read it
  const std::vector<Operand> operands{{image},
                                      {{Element::f32, {channels, channels, 3, 3}}, constant},
                                      {{Element::f32, {channels}}, constant}};
  const KernelChoice choice = target.choose({conv, operands, {&image, 1}});
  return {choice.kernel, choice.ports.inputs[1].packed_bytes};
}

TEST(KernelTable, ResNetPacksAlikeAtAnyBatchFrom192To320Pixels) {
  for (const cpu::InstructionSet& isa : {kNeon, kAvx2, kAvx512}) {
    const Target target = cpu::make_target(isa);
    for (int64_t channels = 64; channels <= 512; channels *= 2) {
      const auto usual = packing_of(target, 1, channels, 224 * 16 / channels);
      EXPECT_EQ(usual.first, "winograd");
      for (int64_t size = 192; size <= 320; size += 32) {
        for (const int64_t batch : {1, 8})
          EXPECT_EQ(packing_of(target, batch, channels, size * 16 / channels), usual)
              << isa.name << " at " << size;
      }
    }
  }
}

}  // namespace
}  // namespace sluice::test
