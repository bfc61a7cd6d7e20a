#include "tests/devices/cpu/narrow_cases.hpp"

namespace sluice::test {

std::vector<Processor> processors() {
  using Isa = cpu::simd::InstructionSet;
  std::vector<Processor> all;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    Isa isa = cpu::simd::native_instruction_set();
    if (!all.empty() && all.back().isa.name == isa.name) continue;
    // A kernel is tested wherever it can run, also where it would be the slower.
    isa.has_fast_bf16 = isa.has_bf16;
    if (isa.name == "avx512" && !isa.has_amx) {
      all.push_back({target, isa, true});
      all.back().isa.has_amx = true;
    }
    all.push_back({target, isa});
    for (bool Isa::*extension : {&Isa::has_amx, &Isa::has_vnni, &Isa::has_i8mm, &Isa::has_dotprod}) {
      if (std::exchange(isa.*extension, false)) all.push_back({target, isa});
    }
  }
  hwy::SetSupportedTargetsForTest(0);
  return all;
}

INSTANTIATE_TEST_SUITE_P(, NarrowKernels, testing::ValuesIn(processors()), [](const auto& test) {
  std::string name = test.param.isa.full_name();
  std::ranges::replace(name, '+', '_');
  return name;
});

Tensor levels(Net& net, const Shape& shape, Element element) {
  const Tensor tensor({element, shape});
  // Extremes are common, since they are what overflows a careless sum.
  for (uint8_t& byte : tensor.as<uint8_t>())
    byte = net.one_in(3) ? net.one_of<uint8_t>({127, 128, 255}) : net.pick(0, 255);
  return tensor;
}

Expr dequantized_input(Net& net, const Shape& shape) {
  const Expr bytes(net, net.input(levels(net, shape, Element::u8)));
  return ops::dequantize(bytes, {net, net.number(0.0131)},
                         bytes.scalar(static_cast<double>(net.pick(0, 255))));
}

Expr quantized(Net& net, Expr x, Element element, double scale) {
  return ops::quantize(x, x.scalar(scale),
                       x.with(Tensor::scalar(element, static_cast<double>(net.pick(0, 100)))));
}

Expr round_trip(Net& net, Expr x, Element element) {
  const Values operands = net.producer(quantized(net, x, element).id())->inputs;
  return ops::dequantize({net, net.nodes().back().outputs[0]}, {net, operands[1]}, {net, operands[2]});
}

Expr integer_weights(Net& net, const Shape& shape, int64_t axis) {
  std::vector<float> scales(net.one_in(2) ? shape[axis] : 1);
  const int64_t depth = element_count(shape) / shape[axis];
  for (float& scale : scales)
    scale = static_cast<float>(net.pick(50, 150)) * 1e-4F / std::sqrt(static_cast<float>(depth));
  const Expr integers(net, net.add_constant(levels(net, shape, Element::i8)));
  return ops::dequantize(integers, integers.with(Tensor::floats({std::ssize(scales)}, scales)), {}, axis);
}

Expr integer_conv(Net& net, Expr x, int64_t channels, const ops::Window& window, int64_t groups) {
  Shape filters{channels, x.size(1) / groups};
  filters.insert(filters.end(), window.size.begin(), window.size.end());
  return ops::emit(ops::Conv{window, groups},
                   {x, integer_weights(net, filters, 0), {net, net.weights({channels})}});
}

testing::AssertionResult same_levels(const Net& net, const std::shared_ptr<Device>& device, int64_t most) {
  const Ints actual = run_once(net, net.data, device)[0].to_ints();
  const Ints expected = interpret(net, net.data)[0].to_ints();
  size_t differences = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::abs(actual.at(i) - expected[i]) > most)
      return testing::AssertionFailure() << actual[i] << " for " << expected[i];
    differences += actual[i] != expected[i] ? 1 : 0;
  }
  return differences <= 1 + most * expected.size() / 1000
             ? testing::AssertionSuccess()
             : testing::AssertionFailure() << differences << " levels differ";
}

int64_t count_ops(const Program& program, std::string_view name) {
  return std::ranges::count(program.commands, name, [](const Command& command) { return command.op.name(); });
}

}  // namespace sluice::test
