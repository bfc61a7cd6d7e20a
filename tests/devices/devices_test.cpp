// One suite for every device, and what only OpenCL has. SLUICE_TEST_SEEDS sets how many random graphs of each
// kind are tried; the default is what a driver that compiles slowly can do.

#include <gmock/gmock.h>

#include <cstdlib>

#include "core/base/archive.hpp"
#include "core/base/error.hpp"
#include "core/compiler/compile.hpp"
#include "core/frame/frame_buffer.hpp"
#include "core/graph/interpret.hpp"
#include "core/graph/ops/composite.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/graph/ops/token.hpp"
#include "core/media/results/geometry.hpp"
#include "core/program/blob.hpp"
#include "core/program/check.hpp"
#include "core/runtime/key_value_cache.hpp"
#include "core/runtime/scheduler.hpp"
#include "core/runtime/verify.hpp"
#include "devices/opencl/opencl_device.hpp"
#include "devices/registry.hpp"
#include "tests/core/media/test_frame.hpp"
#include "tests/devices/cases.hpp"

namespace sluice::test {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;
using testing::HasSubstr;
using testing::ThrowsMessage;

unsigned seeds(unsigned otherwise) {
  const char* count = std::getenv("SLUICE_TEST_SEEDS");
  return count != nullptr ? std::stoi(count) : otherwise;
}

std::shared_ptr<const Executable> load(const Graph& graph, const std::shared_ptr<Device>& device,
                                       const Specialisation& inputs = {}) {
  return std::make_shared<const Executable>(write_blob(compile(graph, device->target(), {}, inputs)), device);
}

class EveryDevice : public testing::TestWithParam<std::string> {
 protected:
  void check(void (*build)(Net&), unsigned count) {
    for (unsigned seed = 0; seed < seeds(GetParam() == "opencl" ? count : 8); ++seed) {
      Net net(seed);
      build(net);
      ASSERT_TRUE(compile(net, device_->target()).refusals.empty()) << "seed " << seed;
      ASSERT_TRUE(matches_reference(net, device_)) << "seed " << seed;
    }
  }

  std::shared_ptr<Device> device_ = open_device(GetParam());
};

TEST_P(EveryDevice, Convolution) { check(conv_case, 4); }
TEST_P(EveryDevice, Depthwise) { check(depthwise_case, 3); }
TEST_P(EveryDevice, MatMul) { check(matmul_case, 3); }
TEST_P(EveryDevice, PoolsAndResizes) { check(separable_case, 6); }
TEST_P(EveryDevice, Rows) { check(rows_case, 5); }
TEST_P(EveryDevice, Elementwise) { check(elementwise_case, 2); }
TEST_P(EveryDevice, Pad) { check(pad_case, 3); }
TEST_P(EveryDevice, Gather) { check(gather_case, 1); }
TEST_P(EveryDevice, GridSample) { check(grid_case, 2); }
TEST_P(EveryDevice, Ranking) { check(ranking_case, 2); }
TEST_P(EveryDevice, Integers) { check(integer_case, 2); }
TEST_P(EveryDevice, Quantisation) { check(quantised_case, 2); }
TEST_P(EveryDevice, Chains) { check(chain_case, 2); }
TEST_P(EveryDevice, MatVec) { check(matvec_case, 1); }
TEST_P(EveryDevice, CachedAttention) { check(cached_attention_case, 2); }

TEST_P(EveryDevice, NaNCrossesClipsAndPools) {
  Net net;
  const ValueId x = net.input({1, 4, 2, 2});
  net.data[0].as<float>()[5] = NAN;
  const ValueId clipped = net.unary(UnaryKind::clip, x, 0, 6);
  net.output(net.add(ops::Pool{ops::PoolKind::average, {{2, 2}, {2, 2}, {1, 1}, {0, 0}, {0, 0}}, {0, 0}},
                     {clipped}));
  const std::vector<float> pooled = run_once(net, net.data, device_)[0].to_floats();
  EXPECT_FALSE(std::isnan(pooled[0]));
  EXPECT_TRUE(std::isnan(pooled[1]));
}

TEST_P(EveryDevice, AnIndexOutOfRangeIsAnErrorAndTheNextRunIsGood) {
  Net net;
  net.set_label("pick");
  net.output(net.add(ops::Gather{}, {net.input({3}), net.input(Tensor::ints({0, 3}))}));
  const auto request = load(net, device_)->create_request();
  EXPECT_THAT([&] { request->run(net.data); },
              ThrowsMessage<Error>(testing::ContainsRegex("pick: .* outside")));
  net.data[1] = Tensor::ints({0, -1});
  EXPECT_EQ(request->run(net.data)[0].to_floats()[1], net.data[0].to_floats()[2]);
}

TEST_P(EveryDevice, SamplesAnyFormatAndGeometryIntoABatch) {
  Net net;
  // Each order of channels with the bilinear filter, then each other filter.
  for (int kind = 0; kind < 8; ++kind) {
    const auto order = static_cast<ops::ChannelOrder>(kind % 3);
    const auto filter = static_cast<ops::Filter>(std::max(kind - 2, 0));
    const ops::Sample sample{3, 14, 19, order, {10, 20, 30}, {1, 0.5F, 0.25F}, {114, 0, 255}, filter};
    const Shape shape{3, 14, 19, sample.channels()};
    Graph graph;
    graph.add_output("pixels", graph.add_input("frames", {Element::f32, shape}));
    const auto request = load(graph, device_, {{{shape}}, FrameInput{0, sample, true}})->create_request();
    const auto pick = [&](int64_t low, int64_t high) { return static_cast<int>(net.pick(low, high)); };
    for (size_t turn = 0; turn < 3 * pixel_formats().size(); ++turn) {
      const PixelFormat& format = pixel_formats()[turn % pixel_formats().size()];
      const int largest = net.one_in(4) ? 3 : 90;
      TestFrame image(format, pick(1, largest), pick(1, largest), pick(0, 1) * pick(1, 9));
      image.fill_with_noise(turn);
      image.frame.orientation = static_cast<Orientation>(pick(0, 7));
      image.frame.full_range = net.one_in(2);
      const Rect part{pick(-3, image.frame.width), pick(-3, image.frame.height), pick(0, 40), pick(0, 40)};
      std::vector<Sampling> pictures;
      for (const Rect& region : {image.whole(), part})
        pictures.push_back(fit_region(image.frame, region, static_cast<Resize>(pick(0, 3)), 19, 14));
      if (turn % 3 == 2) pictures[turn % 2].warp = random_warp(pictures[turn % 2].source, pick);
      const Tensor pixels = request->run({}, pictures)[0];
      pictures.emplace_back();  // a row without a frame is padding
      for (int64_t row = 0; row < sample.batch; ++row) {
        ASSERT_TRUE(matches_plain(filter, pixels.row(row).to_floats(), sampled(sample, pictures[row])))
            << format.name << ", kind " << kind << ", turn " << turn << ", row " << row;
      }
    }
  }
}

TEST_P(EveryDevice, EachStreamsStateIsUpdatedWhereItLies) {
  Net net;
  const ValueId x = net.input({2, 8});
  const ValueId sum = net.input(Tensor({Element::f32, {2, 8}}));
  const ValueId before = net.input(Tensor({Element::f32, {2, 8}}));
  net.output(net.binary(BinaryKind::mul, before, x));
  net.output(net.binary(BinaryKind::add, sum, x));
  net.output(net.unary(UnaryKind::clip, sum, -1, 1));
  const auto executable = load(net, device_, {.state = {{1, 1}, {2, 2}}});
  const std::array requests{executable->create_request(), executable->create_request()};
  std::array<StreamState, 3> streams;
  std::array inputs{net.data, net.data, net.data};
  for (int turn = 0; turn < 12; ++turn) {
    std::vector<Tensor>& data = inputs.at(turn % 3);
    data[0] = net.noise({2, 8});
    const std::vector<Tensor> expected = interpret(net, data);
    const Tensors outputs =
        requests.at(turn % 2)->run({data.data(), 1}, {}, {.state = &streams.at(turn % 3)});
    EXPECT_FALSE(outputs[0].buffer());
    EXPECT_EQ(outputs[1].buffer() != nullptr, GetParam() == "opencl");
    // Most turns leave the state unread, so that it is not the host's copy which carries it.
    for (size_t i = 0; i < (turn % 4 == 3 ? outputs.size() : 1); ++i)
      EXPECT_EQ(outputs[i].to_floats(), expected[i].to_floats()) << "turn " << turn << ", output " << i;
    data = {data[0], expected[1], expected[2]};
  }
}

TEST_P(EveryDevice, OneProgramReadsACacheAsItGrowsAndOnAnotherDeviceToo) {
  const Type type{Element::f32, {2, 2, 5, 16}};
  Net net;
  const Values operands{net.input({1, 16}), net.input(type.shape), net.input(Tensor({Element::i32, {1}}))};
  net.output(net.add(ops::CachedAttention{.layer = 1}, operands));
  const auto request = load(net, device_)->create_request();
  const auto elsewhere = load(net, open_device("cpu"))->create_request();
  KeyValueCache cache(*device_, type);
  for (int sequence = 0; sequence < 2; ++sequence, cache.clear()) {
    const Tensor whole = net.data[1] = net.noise(type.shape);
    for (int64_t length = 1; length <= cache.capacity(); ++length) {
      Net next;
      cache.append(next.constant(next.slice(next.add_constant(whole), 2, length - 1, 1)));
      net.data[2].as<int32_t>()[0] = static_cast<int32_t>(cache.length());
      const std::vector<float> expected = interpret(net, net.data)[0].to_floats();
      for (Request* own : {request.get(), elsewhere.get()}) {
        EXPECT_THAT(own->run(std::array{net.data[0], cache.tensor(), net.data[2]})[0].to_floats(),
                    testing::Pointwise(testing::FloatNear(1e-5), expected));
      }
    }
    EXPECT_THAT([&] { cache.append(net.noise({2, 2, 1, 16})); }, ThrowsMessage<Error>(HasSubstr("no room")));
  }
}

TEST_P(EveryDevice, AnImportedInputGivesTheSameResultOnAnyDevice) {
  Net net;
  net.output(net.unary(UnaryKind::clip, net.input({3, 5}), 0, 1));
  const Tensor imported = device_->import(net.data[0]);
  for (const std::shared_ptr<Device>& device : {device_, open_device("cpu")}) {
    EXPECT_EQ(load(net, device)->create_request()->run({&imported, 1})[0].to_floats(),
              interpret(net, net.data)[0].to_floats());
  }
}

TEST(Devices, AFrameInABufferIsMappedOnceForAllItsPictures) {
  struct Grey final : FrameBuffer {
    Grey() : FrameBuffer("test") {}
    Frame map_planes() override {
      ++mappings;
      return {4, 4, ColourModel::grey, {{{pixels.data(), 4}}}, 0, 0, true};
    }
    std::vector<uint8_t> pixels = std::vector<uint8_t>(16, 200);
    int mappings = 0;
  } planes;
  Net net;
  net.output(net.unary(UnaryKind::clip, net.input({1, 3, 2, 2}), 0, 255));
  const auto request = load(net, open_device("cpu"), {.frames = FrameInput{0, {1, 2, 2}}})->create_request();
  const Frame frame{.width = 4, .height = 4, .buffer = &planes};
  for (const Rect& region : {Rect{0, 0, 4, 4}, Rect{2, 2, 2, 2}}) {
    const Sampling picture = fit_region(frame, region, Resize::stretch, 2, 2);
    EXPECT_THAT(request->run({}, {&picture, 1})[0].to_floats(),
                testing::Each(testing::FloatNear(200, 0.01F)));
  }
  EXPECT_EQ(planes.mappings, 1);
}

TEST(Devices, HardwareHasOneSchedulerHoweverItIsNamed) {
  const std::shared_ptr<Scheduler> cpu = Scheduler::of(*open_device("cpu"));
  for (const char* name : {"reference", "cpu,reference", "cpu,lowpower"})
    EXPECT_EQ(Scheduler::of(*open_device(name)), cpu) << name;
  EXPECT_EQ(Scheduler::of(*open_device("cpu")->traits().change_aware), cpu);
  const std::shared_ptr<Scheduler> other = Scheduler::of(*open_device("lowpower"));
  EXPECT_NE(other, cpu);
  EXPECT_EQ(Scheduler::of(*open_device("lowpower,cpu")), other);
  EXPECT_EQ(other->runners(), cpu->runners()) << "the list needs as many as the CPU";
}

INSTANTIATE_TEST_SUITE_P(, EveryDevice, testing::Values("reference", "cpu", "opencl"),
                         [](const auto& device) { return device.param; });

/// A head that hard-codes a batch of 1, as most exports do.
Net fixed_batch_net(int64_t softmax_axis) {
  Net net;
  const ValueId cells =
      net.transpose(net.reshape(net.conv(net.input({1, 3, 4, 4}), 6, 3), {1, 6, 16}), {0, 2, 1});
  const ValueId heads =
      net.add(ops::MatMul{}, {net.reshape(cells, {2, 8, 6}), net.reshape(cells, {2, 6, 8})});
  const ValueId scores = net.reshape(net.add(ops::Softmax{softmax_axis}, {heads}), {1, 16, 8});
  const ValueId shifted = net.binary(BinaryKind::add, net.slice(cells, 2, 1, 4), net.weights({16, 4}));
  net.output(net.concat({scores, shifted, net.weights({1, 16, 2})}, 2));
  return net;
}

TEST(WidenedBatch, GivesEachPictureItsOwnResultOrIsRefused) {
  const std::shared_ptr<Device> cpu = open_device("cpu");
  Specialisation inputs{{{{1, 3, 4, 4}}},
                        FrameInput{0, {.height = 4, .width = 4, .scale = {0.01F, 0.01F, 0.01F}}}};
  const auto single = load(fixed_batch_net(2), cpu, inputs)->create_request();
  inputs.widening = 3;
  const auto batch = load(fixed_batch_net(2), cpu, inputs)->create_request();
  TestFrame image(pixel_format("RGB"), 12, 4);
  image.fill_with_noise(1);
  std::vector<Sampling> pictures;
  for (const int x : {0, 4, 8}) pictures.push_back({image.frame, {x, 0, 4, 4}, {0, 0, 4, 4}});
  const Tensor together = batch->run({}, pictures)[0];
  for (int64_t row = 0; row < 3; ++row)
    EXPECT_LT(relative_error(together.row(row), single->run({}, {&pictures[row], 1})[0]), 1e-5);
  EXPECT_THAT([&] { load(fixed_batch_net(0), cpu, inputs); }, ThrowsMessage<Error>(HasSubstr("Softmax")));
}

TEST(Targets, TheirOwnPassesRunInOrderUnlessDisabled) {
  std::string ran;
  const auto note = [&](char letter) {
    return [&ran, letter](const Graph& graph, auto&&...) {
      ran += letter;
      return graph;
    };
  };
  Target target = open_device("cpu")->target();
  target.passes = {.graph = {{"a", note('a')}, {"b", note('b')}},
                   .model = {{"c", note('c')}},
                   .program = {{"d", [&](auto&&...) { ran += 'd'; }}}};
  Net net;
  net.output(net.unary(UnaryKind::tanh, net.input({4})));
  compile(net, target);
  EXPECT_EQ(std::exchange(ran, {}), "abcd");
  compile(net, target, {.disabled_passes = {"a", "c", "d"}});
  EXPECT_EQ(ran, "b");
}

TEST(Targets, AnyDeviceTakesTheNameOfAnyPass) {
  EXPECT_THAT(pass_names(), testing::IsSupersetOf({"splice", "fuse-separable", "block-channels",
                                                   "fixed-point", "alias", "form-bands"}));
  Net net;
  net.output(net.unary(UnaryKind::tanh, net.input({4})));
  for (const char* name : {"cpu", "reference", "lowpower"}) {
    const std::shared_ptr<Device> device = open_device(name);
    EXPECT_THAT(pass_names(), testing::IsSupersetOf(pass_names({&device->target().passes, 1}))) << name;
    EXPECT_TRUE(matches_reference(net, device, {.disabled_passes = pass_names()})) << name;
  }
}

TEST(OpenCl, ViewsSayWhatIsStoredInHalvesAndTheCheckerHoldsThemToIt) {
  Net net;
  net.output(net.conv(net.conv(net.input({1, 8, 5, 5}), 8), 8));
  const std::shared_ptr<Device> device = open_device("opencl");
  Program program = program_of(net, *device, {Precision::f16});
  Command& first = *std::ranges::find(program.commands, "conv", &Command::kernel);
  EXPECT_EQ(first.inputs[1].type.element, Element::f16);
  EXPECT_EQ(first.inputs[2].type.element, Element::f32);
  EXPECT_EQ(first.outputs[0].type.element, Element::f16);
  EXPECT_NO_THROW(check_program(program, device->target()));

  Target without_halves = device->target();
  without_halves.narrow_storage.clear();
  EXPECT_THROW(check_program(program, without_halves), Error);
  first.inputs[2].type.element = Element::f16;
  EXPECT_THAT([&] { check_program(program, device->target()); },
              ThrowsMessage<Error>(HasSubstr("not what its storage holds")));
}

TEST(OpenCl, RefusedOpsRunOnTheCpuInAsFewPartsAsPossible) {
  const std::shared_ptr<Device> device = open_device("opencl");
  const auto sums = [](Net& net, ValueId x) { return net.add(ops::Cumulate{1}, {x}); };
  const auto negated = [](Net& net, ValueId x) { return net.unary(UnaryKind::neg, x); };
  const auto places = [&](const Net& net) {
    EXPECT_TRUE(matches_reference(net, device));
    std::string text;
    for (const Partition& part : compile(net, device->target()).partitions)
      text += part.on_fallback ? 'C' : 'D';
    return text;
  };
  Net branches;
  const ValueId x = negated(branches, branches.input({3, 8}));
  for (int branch = 0; branch < 3; ++branch)
    branches.output(negated(branches, sums(branches, branches.slice(x, 0, branch, 1))));
  EXPECT_EQ(places(branches), "DCD");
  EXPECT_EQ(compile(branches, device->target()).refusals.size(), 3);

  Net early;
  early.output(negated(early, early.input({1, 8})));
  early.output(negated(early, sums(early, early.input({1, 8}))));
  early.output(early.input({1, 8}));
  EXPECT_EQ(places(early), "CD");
}

TEST(OpenCl, HalvesStoreOnlyWhatCannotOverflow) {
  // The squares of the activations are past the largest half.
  Net net;
  const ValueId x = net.conv(net.conv(net.input(net.noise({1, 8, 5, 5}, 2000)), 8), 8);
  const ValueId squares =
      net.add(ops::Reduce{ops::ReduceKind::mean, {1}}, {net.binary(BinaryKind::mul, x, x)});
  net.output(net.binary(BinaryKind::div, x, net.unary(UnaryKind::sqrt, squares)));
  const std::shared_ptr<Device> device = open_device("opencl");
  EXPECT_TRUE(matches_reference(net, device, {Precision::f16}, 3e-3));
  EXPECT_FALSE(matches_reference(net, device, {Precision::f16}, 1e-5));
}

/// The best OpenCL device, as it is with a variable set.
std::shared_ptr<Device> opencl_with(const char* variable, const char* value) {
  setenv(variable, value, 1);
  std::shared_ptr<Device> device = opencl::find_devices(open_device("cpu")).front();
  unsetenv(variable);
  return device;
}

// The interpreter runs the rewritten graphs, so no kernel is built.
TEST(OpenCl, SplicingKeepsResultsAndLeavesFewLaunches) {
  const std::shared_ptr<Device> device = open_device("opencl");
  size_t before = 0;
  size_t after = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    Net net(seed);
    chain_case(net);
    const Tensor spliced = interpret(optimise(net, device->target()), net.data)[0];
    ASSERT_LT(relative_error(spliced, interpret(net, net.data)[0]), 1e-5) << "seed " << seed;
    before += program_of(net, *device, {.disabled_passes = {"splice"}}).commands.size();
    after += program_of(net, *device).commands.size();
  }
  EXPECT_LT(3 * after, before);
}

TEST(OpenCl, QuantisingAndBackIsPartOfThePoolBeforeIt) {
  Net net;
  ValueId x = net.add(ops::Pool{ops::PoolKind::max, {{2}, {2}, {1}, {0}, {0}}, {0}},
                      {net.input(net.noise({1, 1, 400}, 90))});
  for (const Element element : {Element::i8, Element::u8}) {
    const ValueId scale = net.number(element == Element::i8 ? 0.3 : 0.7);
    const ValueId zero = net.add_constant(Tensor::scalar(element, 9));
    x = net.add(ops::Dequantize{}, {net.add(ops::Quantize{}, {x, scale, zero}), scale, zero});
  }
  net.output(x);
  const std::shared_ptr<Device> device = open_device("opencl");
  EXPECT_EQ(program_of(net, *device).commands.size(), 1);
  EXPECT_TRUE(matches_reference(net, device, {}, 0));
}

TEST(OpenCl, BlocksLieBetweenLayersAndCostNoReorder) {
  Net net;
  const ValueId wide = net.conv(net.input({2, 3, 6, 5}), 24, 3);
  const ValueId x = net.binary(BinaryKind::add, net.conv(wide, 24, 3, 1, 24), wide);
  const ValueId pooled =
      net.add(ops::Pool{ops::PoolKind::max, {{2, 2}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, {0, 0}}, {x});
  net.output(net.transpose(net.conv(net.unary(UnaryKind::neg, pooled), 10, 3), {0, 2, 3, 1}));
  const std::shared_ptr<Device> device = opencl_with("SLUICE_OPENCL_BLOCK", "8");
  const Program program = program_of(net, *device);
  ASSERT_EQ(program.commands.size(), 4);
  EXPECT_EQ(program.commands[1].inputs[0].shape(), (Shape{2, 3, 8, 6, 5}));
  EXPECT_EQ(program.commands[1].inputs[0].strides(), (Ints{720, 240, 1, 40, 8}));
  EXPECT_EQ(program.commands[3].inputs[0].shape(), (Shape{2, 3, 8, 5, 4}));
  EXPECT_TRUE(matches_reference(net, device));
  EXPECT_LT(
      relative_error(interpret(optimise(net, device->target()), net.data)[0], interpret(net, net.data)[0]),
      1e-6);
}

TEST(OpenCl, OpsNestedTooDeeplyDoNotLoad) {
  Op op = ops::Unary{};
  for (int layer = 0; layer < 100; ++layer) op = ops::Spliced{{op}};
  Writer writer;
  writer.put(op);
  EXPECT_THAT([&] { Reader(writer.bytes()).get<Op>(); }, ThrowsMessage<Error>(HasSubstr("nested")));
}

/// The kernels that GPUs get, even on a driver for the CPU.
class OpenClForGpus : public testing::Test {
 protected:
  void SetUp() override {
    if (!device_->traits().automatic) device_ = opencl_with("SLUICE_OPENCL_TRAITS", "gpu");
  }
  void TearDown() override { unsetenv("SLUICE_OPENCL_VARIANT"); }

  std::shared_ptr<Device> device_ = open_device("opencl");
};

TEST_F(OpenClForGpus, VariantsAgreeInBothPrecisions) {
  for (unsigned seed = 0; seed < seeds(2); ++seed) {
    setenv("SLUICE_OPENCL_VARIANT", std::to_string(seed / 2 + 7 * (seed % 2)).c_str(), 1);
    Net net(seed);
    aligned_case(net);
    const bool half = seed % 2 == 1;
    ASSERT_TRUE(matches_reference(net, device_, {half ? Precision::f16 : Precision::f32}, half ? 3e-3 : 2e-5))
        << "seed " << seed;
  }
}

TEST_F(OpenClForGpus, SmallSeparableLayersAreOneLaunch) {
  for (unsigned seed = 0; seed < seeds(1); ++seed) {
    setenv("SLUICE_OPENCL_VARIANT", std::to_string(seed / 2).c_str(), 1);
    Net net(seed);
    depthwise_pointwise_case(net);
    ASSERT_EQ(count(program_of(net, *device_), "separable"), 1) << "seed " << seed;
    const bool half = seed % 2 == 1;
    ASSERT_TRUE(matches_reference(net, device_, {half ? Precision::f16 : Precision::f32}, half ? 5e-3 : 2e-5))
        << "seed " << seed;
    ASSERT_LT(
        relative_error(interpret(optimise(net, device_->target()), net.data)[1], interpret(net, net.data)[1]),
        1e-5);
  }
}

TEST_F(OpenClForGpus, OddProductsInHalves) {
  for (unsigned seed = 0; seed < seeds(1); ++seed) {
    Net net(100 + seed);
    (seed % 2 == 0 ? matmul_case : conv_case)(net);
    ASSERT_TRUE(matches_reference(net, device_, {Precision::f16}, 5e-3)) << "seed " << seed;
  }
}

TEST_F(OpenClForGpus, WorkItemsShareAStepsProducts) {
  Net net;
  matvec_case(net);
  cached_attention_case(net);
  EXPECT_TRUE(matches_reference(net, device_));
}

TEST_F(OpenClForGpus, WorkItemsShareLines) {
  Net net;
  const ValueId x = net.input({3, 70, 5});
  net.output(net.add(ops::Softmax{1}, {x}));
  net.output(net.add(ops::Normalize{1, 1e-3F}, {x}));
  EXPECT_TRUE(matches_reference(net, device_));
}

}  // namespace
}  // namespace sluice::test
