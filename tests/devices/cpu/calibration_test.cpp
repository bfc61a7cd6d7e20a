#include "core/compiler/quantise/calibrator.hpp"
#include "core/compiler/quantise/sensitivity.hpp"
#include "core/graph/ops/movement.hpp"
#include "tests/devices/cpu/narrow_cases.hpp"

// Quantising a float model from the values that its layers saw.

namespace sluice::test {
namespace {

Calibration calibration_of(const Net& net) {
  Calibrator calibrator(net);
  calibrator.observe(interpret(calibrator.probe(), net.data));
  return calibrator.finish();
}

ValueId random_block(Net& net, ValueId x) {
  const int64_t channels = net.shape(x)[1];
  const auto relu = [&](ValueId value) { return net.unary(UnaryKind::clip, value, 0, INFINITY); };
  switch (net.pick(0, 5)) {
    case 0:
      return relu(net.binary(BinaryKind::add, x, net.conv(net.conv(x, channels, 3, 1, channels), channels)));
    case 1: return shuffled(net, x);
    case 2: {
      const ops::Pool pool{ops::PoolKind::max, {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, {0, 0}};
      return net.conv(net.concat({x, net.add(pool, {x}), relu(net.conv(x, 9))}, 1), 16, 3);
    }
    case 3:
      return net.conv(net.add(ops::Pad{{0, 0, 0, 1}, {0, 0, 2, 1}}, {x, net.number(0)}), 12,
                      {{3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}});
    case 4: return net.unary(UnaryKind::silu, net.conv(net.transpose(x, {0, 1, 3, 2}), 20));
    default: {
      // Channels of very different sizes, which the next layer evens out again.
      std::vector<float> sizes(channels);
      for (float& size : sizes) size = std::exp2(static_cast<float>(net.pick(-2, 2)));
      const Expr factors(net, net.add_constant(Tensor::floats({channels, 1, 1}, sizes)));
      return (Expr(net, net.conv((Expr(net, x) * factors).id(), channels, 3, 1, channels)) / factors).id();
    }
  }
}

TEST_P(NarrowKernels, CalibratedNetworksStayCloseAndInBytes) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    Net net(seed);
    ValueId x = net.unary(UnaryKind::silu, net.conv(net.input({1, 3, 12, 14}), 16, 3));
    for (int block = 0; block < 3; ++block) x = random_block(net, x);
    net.output(net.conv(x, 5));
    const Graph quantised = apply_calibration(net, calibration_of(net));
    const Tensor simulated = interpret(quantised, net.data)[0];
    const double rounding = relative_error(simulated, interpret(net, net.data)[0]);
    ASSERT_TRUE(rounding > 1e-3 && rounding < 0.06) << rounding;
    ASSERT_LT(relative_error(run_once(quantised, net.data, device_)[0], simulated), rounding);
    if (!device_->target().gains_by_calibration) continue;
    for (const Command& command : program_of(quantised, *device_).commands) {
      const Type& result = command.outputs[0].type;
      ASSERT_TRUE(result.element == Element::u8 || result.shape[1] == 5)
          << command.kernel << " " << to_string(result);
    }
  }
}

TEST(Calibration, AUserOfWhatNoLayerSawKeepsItsFloats) {
  Net net;
  const ValueId x = net.conv(net.input({1, 3, 8, 8}), 16);
  const ops::Pool pool{ops::PoolKind::max, {{8, 8}, {8, 8}, {1, 1}, {0, 0}, {0, 0}}, {0, 0}};
  net.output(net.conv(net.add(pool, {x}), 4));
  net.output(net.conv(net.slice(x, 2, 0, 1), 4));
  net.output(net.unary(UnaryKind::neg, x));
  const Graph quantised = apply_calibration(net, calibration_of(net));
  EXPECT_LT(relative_error(interpret(quantised, net.data)[2], interpret(net, net.data)[2]), 0.01);
}

TEST(Calibration, TheFirstLayerHoldsPicturesBrighterThanThoseItSaw) {
  Net net;
  const ValueId picture = net.input(net.noise({1, 3, 6, 6}, 0.1F));
  net.output(net.conv(picture, 8, 3));
  net.output(net.conv(net.conv(picture, 8), 8));
  Calibrator calibrator(net);
  calibrator.observe(interpret(calibrator.probe(), net.data));
  for (const float level : {-1.0F, 1.0F, NAN}) {
    std::ranges::fill(net.data[0].as<float>(), level);
    calibrator.observe_extreme(interpret(calibrator.probe(), net.data));
  }
  for (float& value : net.data[0].as<float>()) value = static_cast<float>(net.pick(-100, 100)) / 100;
  EXPECT_LT(relative_error(interpret(apply_calibration(net, calibrator.finish()), net.data)[0],
                           interpret(net, net.data)[0]),
            0.02);
}

TEST(Calibration, OnlyCheapLayersThatCauseMuchErrorStayWide) {
  Net net;
  ValueId x = net.input({1, 64, 4, 4});
  for (int layer = 0; layer < 20; ++layer)
    x = layer % 2 == 0 ? net.conv(x, 64, 3) : net.conv(x, 64, 3, 1, 64);
  net.output(x);
  const Calibration all = calibration_of(net);
  const auto left_out = [&](double usual, double worse) {
    const auto error_of = [&](const Calibration& some) {
      double sum = 0;
      for (const LayerRanges& layer : some)
        sum += layer.occurrence == 7 || layer.occurrence == 12 ? worse : usual;
      return sum;
    };
    Ints missing = ops::counting(0, std::ssize(all));
    for (const LayerRanges& layer : without_sensitive_layers(net, all, error_of))
      std::erase(missing, layer.occurrence);
    return missing;
  };
  EXPECT_EQ(left_out(1e-4, 0.01), Ints{7});
  EXPECT_EQ(left_out(1e-6, 1e-4), Ints{});
  EXPECT_EQ(left_out(0.01, 0.01), Ints{});
}

}  // namespace
}  // namespace sluice::test
