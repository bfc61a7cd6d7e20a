#include "core/runtime/changes.hpp"

#include "core/compiler/compile.hpp"
#include "core/compiler/quantise/calibrator.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/executable.hpp"
#include "core/runtime/stream_state.hpp"
#include "core/runtime/verify.hpp"
#include "devices/registry.hpp"
#include "tests/devices/cpu/narrow_cases.hpp"

// Change-aware programs against the same networks run whole.

namespace sluice::test {
namespace {

constexpr int kWidth = 75;
constexpr int kHeight = 52;

/// A grey picture that is letterboxed into the model's input, unscaled.
class Picture {
 public:
  static constexpr int kRows = kHeight - 10;

  explicit Picture(Net& net) : pixels_(kWidth * kRows) {
    for (uint8_t& pixel : pixels_) pixel = net.pick(40, 120);
  }

  void add(const Rect& area, int levels) {
    for (int y = area.y; y < std::min(area.y + area.height, kRows); ++y) {
      for (int x = area.x; x < std::min(area.x + area.width, kWidth); ++x) pixels_[y * kWidth + x] += levels;
    }
  }

  void scribble(Net& net) {
    const auto some = [&](int low, int high) { return static_cast<int>(net.pick(low, high)); };
    add({some(0, kWidth - 1), some(0, kRows - 1), some(1, 9), some(1, 9)}, some(1, 30));
  }

  [[nodiscard]] Sampling sampling(int top = 0) const {
    return {{kWidth, kRows, ColourModel::grey, {{{pixels_.data(), kWidth}}}},
            {0, 0, kWidth, kRows},
            {0, top, kWidth, kRows}};
  }

 private:
  std::vector<uint8_t> pixels_;
};

std::unique_ptr<Request> request_for(const Graph& net, const std::shared_ptr<Device>& device,
                                     Precision precision = {}) {
  const Specialisation frames{
      .frames = FrameInput{0, {1, kHeight, kWidth, {}, {80, 70, 90}, {0.02F, 0.03F, 0.01F}}}};
  return std::make_shared<const Executable>(write_blob(compile(net, device->target(), {precision}, frames)),
                                            device)
      ->create_request();
}

/// One stream, which may share its request with others.
struct Stream {
  Tensors run(Request& request, const Sampling& picture, float tolerance, int threads = 1) {
    // The first run binds the state to the program, which clears it.
    if (!std::exchange(bound, true)) request.run({}, {&picture, 1}, {.state = &state});
    changes().tolerance = tolerance;
    return request.run({}, {&picture, 1}, {.threads = threads, .state = &state});
  }
  Changes& changes() { return state.changes; }

  StreamState state;
  bool bound = false;
};

std::string bytes_of(Tensors outputs) {
  std::string bytes;
  for (const Tensor& output : outputs) bytes += output.bytes();
  return bytes;
}

ValueId rounded_to_bytes(Net& net, ValueId x) {
  const ops::Expr value(net, x);
  const ops::Expr zero = value.with(Tensor::scalar(Element::u8, 100));
  return ops::dequantize(ops::quantize(value, value.scalar(0.03), zero), value.scalar(0.03), zero).id();
}

ValueId integer_conv(Net& net, ValueId x, int64_t size) {
  const Tensor weights = net.noise({12, net.shape(x)[1], size, size}, 40).cast(Element::i8);
  const ops::Expr integers(net, net.add_constant(weights));
  const ValueId filters = ops::dequantize(integers, {net, net.number(0.004)}, {}).id();
  const ops::Window window{{size, size}, {1, 1}, {1, 1}, {size / 2, size / 2}, {size / 2, size / 2}};
  return rounded_to_bytes(net,
                          net.add(ops::Conv{window}, {rounded_to_bytes(net, x), filters, net.weights({12})}));
}

ValueId random_layer(Net& net, ValueId x) {
  const Shape s = net.shape(x);
  const int64_t stride = s[2] > 12 && net.one_in(3) ? 2 : 1;
  const int64_t gap = net.pick(1, 3);
  const ops::Window odd{{3, 2}, {stride, 1}, {gap, gap}, {net.pick(0, 4), 0}, {gap, net.pick(0, 4)}};
  switch (net.pick(0, 14)) {
    case 0: return net.unary(UnaryKind::silu, net.conv(x, net.pick(5, 20)));
    case 1: return net.conv(net.conv(x, s[1], net.one_of({3, 5}), stride, s[1]), net.pick(5, 20));
    case 2:
      return net.binary(BinaryKind::add, x,
                        net.unary(UnaryKind::silu, net.conv(net.conv(x, s[1], 3, 1, s[1]), s[1])));
    case 3: return net.binary(BinaryKind::add, net.conv(x, s[1], 3), x);
    case 4:
      return net.add(
          ops::Pool{ops::PoolKind::max, {{3, 3}, {stride, stride}, {1, 1}, {1, 1}, {1, 1}}, {0, 0}}, {x});
    case 5: return s[2] < 20 ? doubled(net, x) : net.conv(x, 8, net.one_of({1, 3}), 2);
    case 6: return net.conv(net.concat({net.conv(x, s[1], 3, 1, s[1]), x}, 1), 17);
    case 7: return shuffled(net, x);
    case 8: return s[2] > 12 && s[3] > 6 ? net.conv(x, s[1], odd, net.one_of<int64_t>({1, s[1]})) : x;
    case 9:
      return net.binary(BinaryKind::mul, x,
                        net.unary(UnaryKind::sigmoid,
                                  net.conv(net.add(ops::Reduce{ops::ReduceKind::mean, {2, 3}}, {x}), s[1])));
    case 10:
      return s[2] > 4
                 ? net.binary(BinaryKind::sub, net.slice(x, 2, 0, s[2] - 1), net.slice(x, 2, 1, s[2] - 1))
                 : x;
    case 11:
      return s[2] < 30 ? net.concat({net.conv(x, s[1]), net.unary(UnaryKind::tanh, x)}, net.pick(2, 3))
                       : net.transpose(x, {0, 1, 3, 2});
    case 12:
      return net.binary(BinaryKind::max, x,
                        net.weights({net.one_of<int64_t>({1, s[2]}), net.one_of<int64_t>({1, s[3]})}));
    case 13: return integer_conv(net, x, net.one_of({1, 3}));
    default:
      net.output(net.unary(UnaryKind::abs, net.transpose(net.reshape(x, {1, s[1], s[2] * s[3]}), {0, 2, 1})));
      return x;
  }
}

ValueId stem(Net& net) { return net.conv(net.input({1, 3, kHeight, kWidth}), 10, 3, 2); }

Net smooth_net() {
  Net net;
  ValueId x = stem(net);
  for (int layer = 0; layer < 3; ++layer)
    x = net.unary(UnaryKind::silu, net.conv(net.conv(x, 10, 3, 1, 10), 10));
  net.output(net.conv(x, 4, 3));
  return net;
}

TEST_P(NarrowKernels, ChangesGiveEveryBitOfAWholeRun) {
  const std::shared_ptr<Device> device = device_->traits().change_aware;
  Net net;
  ValueId x = net.unary(UnaryKind::silu, net.conv(net.input({1, 3, kHeight, kWidth}), 19, 7, 4));
  x = net.binary(BinaryKind::add, x, net.conv(net.conv(x, 19, 3, 1, 19), 19));
  net.output(net.conv(net.concat({x, net.conv(net.slice(x, 1, 2, 12), 20, 3)}, 1), 4));
  Picture picture(net);
  const Sampling shown = picture.sampling();
  Calibrator calibrator(net);
  calibrator.observe(request_for(calibrator.probe(), device_)->run({}, {&shown, 1}));
  const Precision halves = multiplies(Element::bf16)  ? Precision::bf16
                           : multiplies(Element::f16) ? Precision::f16
                                                      : Precision::f32;
  for (const auto& request :
       {request_for(apply_calibration(net, calibrator.finish()), device), request_for(net, device, halves)}) {
    Stream stream;
    for (int frame = 0; frame < 3; ++frame) {
      picture.scribble(net);
      stream.run(*request, shown, 0);
    }
    EXPECT_LT(stream.changes().work, 0.7);
    const std::string kept = bytes_of(stream.run(*request, shown, 0));
    Stream fresh;
    EXPECT_TRUE(kept == bytes_of(fresh.run(*request, shown, 0)));
  }
}

TEST(Changes, ToleranceZeroGivesEveryBitOfAWholeRun) {
  constexpr int kNets = 30;
  constexpr int kFrames = 4;
  const std::shared_ptr<Device> device = open_device("cpu")->traits().change_aware;
  double work = 0;
  for (unsigned seed = 0; seed < kNets; ++seed) {
    Net net(seed);
    ValueId x = net.one_in(5)
                    ? net.conv(net.unary(UnaryKind::tanh, net.input({1, 3, kHeight, kWidth})), 6, 5, 2)
                    : stem(net);
    for (int layer = 0; layer < 5; ++layer) x = random_layer(net, x);
    net.output(x);
    const Precision precision =
        seed % 5 == 0 && device->target().multiplies(Element::bf16) ? Precision::bf16 : Precision::as_file;
    const auto sparing = request_for(net, device, precision);
    const auto ordinary = request_for(net, cpu::make_device(), precision);
    Picture picture(net);
    Stream stream;
    for (int frame = 0; frame < kFrames; ++frame) {
      picture.scribble(net);
      stream.run(*sparing, picture.sampling(), 0);
      work += stream.changes().work;
    }
    const Sampling last = picture.sampling();
    const std::string kept = bytes_of(stream.run(*sparing, last, 0));
    Stream fresh;
    const Tensors whole = fresh.run(*sparing, last, 0);
    ASSERT_TRUE(kept == bytes_of(whole)) << "seed " << seed;
    // Winograd's method rounds in another way.
    const Tensors expected = ordinary->run({}, {&last, 1});
    for (size_t i = 0; i < whole.size(); ++i)
      ASSERT_LT(relative_error(whole[i], expected[i]), 1e-4) << "seed " << seed;
  }
  EXPECT_LT(work / (kNets * kFrames), 0.35);
}

TEST(Changes, PixelsThatHaveScalesOfTheirOwnKeepThem) {
  Net net;
  const ops::Expr x = ops::reshape({net, net.conv(stem(net), 1)}, {1, -1, 1});
  const ops::Expr scale = ops::unary(UnaryKind::exp, {net, net.weights({x.size(1)})}) / 100;
  const ops::Expr zero = x.with(Tensor::scalar(Element::u8, 100));
  net.output(ops::dequantize(ops::quantize(x, scale, zero), scale, zero).id());
  const auto request = request_for(net, open_device("cpu")->traits().change_aware);
  Picture picture(net);
  Stream stream;
  stream.run(*request, picture.sampling(), 0);
  picture.add({30, 20, 9, 9}, 30);
  const Sampling last = picture.sampling();
  EXPECT_TRUE(bytes_of(stream.run(*request, last, 0)) ==
              bytes_of(request_for(net, cpu::make_device())->run({}, {&last, 1})));
  EXPECT_LT(stream.changes().work, 0.1);
}

TEST(Changes, AStillPictureCostsNothingAndASmallChangeLittle) {
  Net net = smooth_net();
  const auto request = request_for(net, open_device("cpu")->traits().change_aware);
  Picture picture(net);
  Stream stream;
  const std::string before = bytes_of(stream.run(*request, picture.sampling(), 0.05F));
  EXPECT_EQ(stream.changes().work, 0);
  picture.add({2, 2, 3, 3}, 100);
  EXPECT_TRUE(bytes_of(stream.run(*request, picture.sampling(), 0.05F)) != before);
  EXPECT_GT(stream.changes().work, 0);
  EXPECT_LT(stream.changes().work, 0.1);
  EXPECT_NEAR(stream.changes().work_map.front(), 1, 0.01);
  EXPECT_NEAR(stream.changes().work_map.back(), 0, 0.01);
}

TEST(Changes, DriftTooSlowForAnyOneFrameIsCaught) {
  Net net = smooth_net();
  const auto request = request_for(net, open_device("cpu")->traits().change_aware);
  const auto ordinary = request_for(net, cpu::make_device());
  Picture picture(net);
  Stream stream;
  const Tensor view = stream.run(*request, picture.sampling(), 0.05F)[0];
  const Tensor first = Tensor::copy_of(view.type(), view.data());
  int idle = 0;
  for (int frame = 0; frame < 40; ++frame) {
    picture.add({0, 0, kWidth, kHeight}, 1);
    stream.run(*request, picture.sampling(), 0.05F);
    idle += stream.changes().work == 0 ? 1 : 0;
  }
  EXPECT_GE(idle, 10);
  const Sampling last = picture.sampling();
  const Tensor& expected = ordinary->run({}, {&last, 1})[0];
  EXPECT_LT(relative_error(stream.run(*request, last, 0.05F)[0], expected),
            relative_error(first, expected) / 5);
}

TEST(Changes, ACutOrAnotherPlacementStartsAfresh) {
  Net net = smooth_net();
  const auto request = request_for(net, open_device("cpu")->traits().change_aware);
  Picture picture(net);
  Stream stream;
  stream.run(*request, picture.sampling(), 0.5F);
  picture.add({0, 0, kWidth, kHeight}, 100);
  for (const int top : {0, 10}) {
    const std::string kept = bytes_of(stream.run(*request, picture.sampling(top), 0.5F));
    EXPECT_NEAR(stream.changes().work, 1, 0.01);
    EXPECT_TRUE(kept == bytes_of(Stream().run(*request, picture.sampling(top), 0.5F)));
  }
}

TEST(Changes, ARevisitUndoesWhatALooserToleranceLetPass) {
  Net net = smooth_net();
  const auto request = request_for(net, open_device("cpu")->traits().change_aware);
  Picture picture(net);
  Stream stream;
  Stream exact;
  stream.run(*request, picture.sampling(), 0.3F);
  picture.add({16, 16, 16, 16}, 40);
  const std::string expected = bytes_of(exact.run(*request, picture.sampling(), 0));
  stream.run(*request, picture.sampling(), 0.3F);
  EXPECT_TRUE(bytes_of(stream.run(*request, picture.sampling(), 0)) != expected);
  stream.changes().revisit.assign(stream.changes().motion.size(), true);
  EXPECT_TRUE(bytes_of(stream.run(*request, picture.sampling(), 0)) == expected);
}

TEST(CpuThreads, ChangesDependOnNeitherThreadsNorOtherStreams) {
  Net net = smooth_net();
  const auto request = request_for(net, open_device("cpu")->traits().change_aware);
  Picture picture(net);
  Picture other(net);
  std::array<Stream, 3> streams;
  for (int frame = 0; frame < 6; ++frame) {
    picture.add({frame * 5, 0, 50, kHeight}, 9);
    other.scribble(net);
    const std::string alone = bytes_of(streams[0].run(*request, picture.sampling(), 0.05F, 1));
    streams[1].run(*request, other.sampling(), 0.05F);
    ASSERT_TRUE(alone == bytes_of(streams[2].run(*request, picture.sampling(), 0.05F, 0)));
  }
}

}  // namespace
}  // namespace sluice::test
