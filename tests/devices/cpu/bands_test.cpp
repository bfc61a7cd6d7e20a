#include <gmock/gmock.h>

#include "core/base/error.hpp"
#include "core/compiler/compile.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/program/blob.hpp"
#include "core/program/check_band.hpp"
#include "core/program/memory_plan.hpp"
#include "core/runtime/executable.hpp"
#include "devices/host/parallel.hpp"
#include "tests/devices/cpu/kernel_cases.hpp"

// What spans several layers: bands, the passes that regroup convolutions, and the sharing of work.

namespace sluice::test {
namespace {

void random_layers(Net& net) {
  ValueId x = net.conv(net.input({net.one_in(4) ? 2 : 1, 3, net.pick(17, 40), net.pick(30, 50)}), 16, 3);
  for (int layer = 0; layer < 7; ++layer) {
    const int64_t channels = net.shape(x)[1];
    const int64_t stride = net.shape(x)[2] > 16 && net.one_in(3) ? 2 : 1;
    switch (net.pick(0, 7)) {
      case 0: x = net.unary(UnaryKind::silu, net.conv(x, net.pick(5, 24))); break;
      case 1: x = net.conv(x, channels, net.one_of({3, 5}), stride, channels); break;
      case 2:
        x = net.binary(BinaryKind::add, x, net.conv(net.conv(x, channels), channels, 3, 1, channels));
        break;
      case 3:
        x = net.add(ops::Pool{ops::PoolKind::max, {{2, 2}, {stride, stride}, {1, 1}, {0, 0}, {0, 0}}, {0, 0}},
                    {x});
        break;
      case 4: x = net.shape(x)[2] < 16 ? doubled(net, x) : net.conv(x, 8, net.one_of({1, 3}), 2); break;
      case 5: x = net.conv(net.concat({net.conv(x, channels, 3, 1, channels), x}, 1), 17); break;
      case 6: x = shuffled(net, x); break;
      default: net.output(net.unary(UnaryKind::abs, x));
    }
  }
  net.output(net.conv(x, 4));
}

ValueId global_pool(Net& net, ValueId x, ops::ReduceKind kind = ops::ReduceKind::mean) {
  return net.add(ops::Reduce{kind, {2, 3}}, {x});
}

/// Any layer may read any earlier value, so many are used twice, and by ops that cannot run by rows. There
/// are about as many channels as a band has units at the least, so that a mix-up of the two axes shows.
void random_branches(Net& net) {
  Values images{net.input({net.one_in(4) ? 2 : 1, net.pick(1, 9), net.pick(4, 24), net.pick(20, 60)})};
  const auto any = [&] {
    return net.one_in(2) ? images.back() : images[net.pick(0, std::ssize(images) - 1)];
  };
  const auto pooled = [&](ValueId x) {
    return global_pool(net, x, net.one_of({ops::ReduceKind::mean, ops::ReduceKind::max}));
  };
  for (int layer = 0; layer < 8; ++layer) {
    const ValueId x = any();
    const int64_t channels = net.shape(x)[1];
    switch (net.pick(0, 11)) {
      case 0:
      case 1: net.output(pooled(x)); break;
      case 2:
        images.push_back(net.binary(BinaryKind::mul, x, net.unary(UnaryKind::sigmoid, pooled(x))));
        break;
      case 3: net.output(net.add(ops::Reduce{ops::ReduceKind::max, {net.pick(1, 3)}}, {x})); break;
      case 4: images.push_back(net.add(ops::Softmax{net.pick(1, 3)}, {x})); break;
      case 5: images.push_back(net.concat({x, any()}, 1)); break;
      case 6: images.push_back(net.binary(BinaryKind::add, x, net.conv(any(), channels))); break;
      case 7: images.push_back(net.conv(x, channels, 3, 1, channels)); break;
      case 8: images.push_back(net.slice(x, 1, channels / 2, channels - channels / 2)); break;
      default: images.push_back(net.conv(x, net.one_of({4, 5, 7, 13, 16, 17}), net.one_of({1, 3})));
    }
  }
  net.output(net.conv(images.back(), 5));
  net.output(any());
}

std::string run(const CompiledModel& model, const Net& net, const std::shared_ptr<Device>& device,
                int threads) {
  std::string bytes;
  const auto request = std::make_shared<const Executable>(write_blob(model), device)->create_request();
  for (const Tensor& output : request->run(net.data, {}, {threads})) bytes += output.bytes();
  return bytes;
}

TEST(CpuThreads, BandsChangeNoBitAtAnyStep) {
  const std::shared_ptr<Device> device = cpu::make_device();
  int64_t locals = 0;
  constexpr int kNets = 16;
  for (unsigned seed = 0; seed < kNets; ++seed) {
    Net net(seed);
    random_layers(net);
    const std::string apart = run(compile(net, device->target(), {{}, {"form-bands"}}), net, device, 1);
    CompiledModel model = compile(net, device->target());
    Program& program = *model.partitions[0].program;
    locals += std::ranges::count(program.storages, Space::local, &Storage::space);
    ASSERT_TRUE(run(model, net, device, 0) == apart) << "seed " << seed;
    for (Band& band : program.bands) band.step = 1 + seed % 3;
    ASSERT_TRUE(run(model, net, device, static_cast<int>(seed % 2)) == apart) << "seed " << seed;
  }
  EXPECT_GT(locals, 2 * kNets);
}

TEST(CpuThreads, BranchesWithGlobalPoolsAndOddChannelsMatchTheReference) {
  const std::shared_ptr<Device> device = cpu::make_device();
  const char* wanted = std::getenv("SLUICE_TEST_SEEDS");
  const unsigned nets = wanted != nullptr ? std::stoi(wanted) : 40;
  size_t bands = 0;
  for (unsigned seed = 0; seed < nets; ++seed) {
    Net net(seed);
    random_branches(net);
    ASSERT_TRUE(matches_reference(net, device)) << "seed " << seed;
    bands += program_of(net, *device).bands.size();
  }
  EXPECT_GT(bands, nets / 2);
}

/// A global pool, and beside it two convolutions of the same value.
Net pool_beside_layers(int64_t channels, int64_t side) {
  Net net;
  const ValueId x = net.conv(net.input({1, 3, side, side}), channels);
  net.output(global_pool(net, x));
  net.output(net.conv(net.conv(x, 16, 3), 16));
  return net;
}

TEST(Bands, LeaveOutAGlobalPool) {
  for (const int64_t channels : {4, 5, 8}) {
    for (const int64_t side : {4, 5, 16})
      EXPECT_TRUE(matches_reference(pool_beside_layers(channels, side), cpu::make_device()));
  }
}

TEST(Bands, ABlobWithAGlobalPoolInOneIsRefused) {
  const std::shared_ptr<Device> device = cpu::make_device();
  CompiledModel model = compile(pool_beside_layers(5, 5), device->target(), {{}, {"form-bands"}});
  Program& program = *model.partitions[0].program;
  ASSERT_NE(program.commands[1].op.as<ops::Reduce>(), nullptr);
  program.bands = {{1, 2, 1}};
  EXPECT_THAT([&] { Executable(write_blob(model), device); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("cannot run by rows")));

  // Nor would the checker believe a planner that took the pool's channels for rows.
  const std::vector<RowRule> rules{{5, {1, 1}, {false, false}}, row_rule(program.commands[2]).value()};
  const BandPlan plan = plan_band(std::span(program.commands).subspan(1, 2), rules, {}).value();
  EXPECT_THAT([&] { check_band(program, program.bands[0], rules, plan); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("reads more of operand 0")));
}

TEST(Bands, TheCheckerFindsEachFaultOfAPlan) {
  Net net;
  net.output(net.conv(net.conv(net.conv(net.input({2, 3, 40, 40}), 32), 32, 3, 1, 32), 4));
  const Program program = program_of(net, *cpu::make_device());
  const Band band = program.bands.at(0);
  ASSERT_EQ(program.commands[band.first + 1].kernel, "depthwise");
  using Rules = std::vector<RowRule>;
  const std::vector<std::pair<std::string, void (*)(Rules&, BandPlan&)>> faults{
      {"reads more of operand 0", [](Rules& rules, BandPlan&) { --rules[1].reach[7].end; }},
      {"moves through operand 0", [](Rules& rules, BandPlan&) { rules[0].axes[0] = -1; }},
      {"moves through operand 0", [](Rules& rules, BandPlan&) { rules[0].batched[0] = false; }},
      {"does not fit its result", [](Rules& rules, BandPlan&) { rules[0].axes.back() = 1; }},
      {"has not computed", [](Rules&, BandPlan& plan) { ++plan.needs[0][7].begin; }},
      {"that its result lacks", [](Rules&, BandPlan& plan) { ++plan.needs[0].back().end; }},
      {"write one twice", [](Rules&, BandPlan& plan) { ++plan.needs.back()[7].end; }},
      {"outside its window", [](Rules&, BandPlan& plan) { plan.windows[0].row_bytes -= 4; }},
      {"outside its window", [](Rules&, BandPlan& plan) { plan.windows[0].writers.clear(); }},
  };
  for (const auto& [complaint, spoil] : faults) {
    std::pair<Rules, BandPlan> planned = plan_band(program, band);
    check_band(program, band, planned.first, planned.second);
    spoil(planned.first, planned.second);
    EXPECT_THAT([&] { check_band(program, band, planned.first, planned.second); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(complaint)));
  }
}

TEST(Bands, EachChannelKeepsItsScaleWhereverTheRowsLie) {
  const std::shared_ptr<Device> device = cpu::make_device();
  for (const Shape& shape : {Shape{2, 6, 40}, Shape{2, 40, 1, 1}}) {
    Net net;
    const ops::Expr x(net, net.input(shape));
    const ops::Expr scale = ops::unary(UnaryKind::exp, {net, net.weights({shape[1]})}) / 100;
    const ops::Expr zero = x.with(net.noise({shape[1]}, 100).cast(Element::u8));
    net.output(ops::dequantize(ops::quantize(x, scale, zero), scale, zero).id());
    CompiledModel model = compile(net, device->target(), {{}, {"form-bands"}});
    const std::string apart = run(model, net, device, 1);
    Program& program = *model.partitions[0].program;
    const auto first = std::ranges::find(program.commands, "convert", &Command::kernel);
    program.bands = {{static_cast<uint32_t>(first - program.commands.begin()), 2, 1}};
    plan_memory(program);
    EXPECT_TRUE(run(model, net, device, 1) == apart) << to_string(shape);
  }
}

TEST(Bands, KeepLargeIntermediatesOutOfTheArena) {
  Net net;
  const ValueId wide = net.conv(net.input({1, 3, 128, 128}), 64);
  net.output(net.conv(net.conv(wide, 64, 3, 2, 64), 4));
  EXPECT_LT(program_of(net, *cpu::make_device()).arena_bytes, net.type(wide).bytes() / 8);
}

TEST(Bands, ThatCannotRunAreRefusedOnLoading) {
  Net net;
  net.output(net.conv(net.conv(net.conv(net.input({1, 3, 40, 40}), 32), 32, 3, 1, 32), 4));
  const std::shared_ptr<Device> device = cpu::make_device();
  const CompiledModel good = compile(net, device->target());
  ASSERT_EQ(good.partitions[0].program->bands.size(), 1);
  const std::vector<void (*)(Program&)> faults{
      [](Program& p) { p.bands.clear(); },
      [](Program& p) { p.bands[0].count = 40; },
      [](Program& p) { p.bands[0].step = 0; },
      [](Program& p) { p.bands.push_back(p.bands[0]); },
      [](Program& p) {
        p.bands[0] = {p.bands[0].first + 1, p.bands[0].count - 1, 1};
      },
      [](Program& p) {
        std::swap(p.commands[1].inputs[0].place.strides[2], p.commands[1].inputs[0].place.strides[3]);
      },
  };
  for (const auto spoil : faults) {
    CompiledModel model = good;
    spoil(*model.partitions[0].program);
    EXPECT_THROW(Executable(write_blob(model), device), Error);
  }
}

TEST(Regrouping, EnlargedPartsAreConvolvedWhileSmall) {
  const std::shared_ptr<Device> device = cpu::make_device();
  Net net;
  const ValueId spread = net.add(ops::Broadcast{{2, 9, 6, 8}}, {net.input({2, 9, 1, 1})});
  const ValueId all =
      net.concat({net.input({2, 3, 6, 8}), doubled(net, net.input({2, 10, 3, 4})), spread}, 1);
  net.output(net.unary(UnaryKind::silu, net.conv(all, 20)));
  EXPECT_TRUE(matches_reference(net, device));
  for (const Command& command : program_of(net, *device).commands) {
    if (command.kernel != "conv") continue;
    EXPECT_TRUE(command.inputs[0].shape()[1] == 3 || command.inputs[0].shape()[2] < 6);
  }
}

TEST(Regrouping, NarrowHeadsShareOneConvolution) {
  const std::shared_ptr<Device> device = cpu::make_device();
  for (const bool shared : {false, true}) {
    Net net;
    const ValueId x = net.input({1, 8, 5, 6});
    for (const int64_t channels : {1, 4, 10}) {
      const ValueId head = net.conv(x, channels);
      net.output(net.unary(UnaryKind::sigmoid, net.conv(head, channels, 3, 1, channels)));
      if (shared && channels == 4) net.output(head);
    }
    EXPECT_TRUE(matches_reference(net, device));
    const Program program = program_of(net, *device);
    EXPECT_EQ(count(program, "conv"), 1);
    EXPECT_EQ(count(program, "depthwise"), shared ? 3 : 1);
  }
}

TEST(CpuThreads, EveryTaskRunsOnceAndAFailureReachesTheCaller) {
  for (int64_t count = 0; count < 300; ++count) {
    std::vector<int> runs(count);
    host::parallel(4, count, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) ++runs[task];
    });
    ASSERT_EQ(std::ranges::count(runs, 1), count);
    EXPECT_THROW(
        host::parallel(4, count + 1, [&](int64_t, int64_t end) { require(end <= count, "the last task"); }),
        Error);
  }
}

}  // namespace
}  // namespace sluice::test
