#include "core/compiler/compile.hpp"
#include "core/compiler/quantise/calibrator.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/executable.hpp"
#include "tests/devices/cpu/narrow_cases.hpp"

// Heads that are computed only where their scores pass, against the same program run whole.

namespace sluice::test {
namespace {

constexpr int kWidth = 44;
constexpr int kHeight = 28;
constexpr int64_t kBoxValues = 4;
constexpr int64_t kClasses = 3;
constexpr int64_t kValues = kBoxValues + kClasses;

ValueId branch(Net& net, ValueId x, int64_t channels, bool is_separable) {
  for (int layer = 0; layer < 2; ++layer) {
    const int64_t width = net.shape(x)[1];
    const ValueId next =
        is_separable ? net.conv(net.conv(x, width, 5, 1, width), width) : net.conv(x, width, 3);
    x = net.binary(BinaryKind::add, x, net.unary(UnaryKind::silu, next));
  }
  return net.conv(x, channels);
}

struct Detector {
  /// Two levels. `by_rows` gives [1, cells, values], and else [1, values, cells] with boxes from
  /// distributions.
  Detector(unsigned seed, bool by_rows) : net(seed) {
    constexpr int64_t kBins = 5;
    ValueId x = net.input({1, 3, kHeight, kWidth});
    Values boxes;
    Values scores;
    for (int level = 0; level < 2; ++level) {
      x = net.unary(UnaryKind::silu, net.conv(x, 18, 3, 2));
      const int64_t own = net.shape(x)[2] * net.shape(x)[3];
      const int64_t values = by_rows ? kBoxValues : kBoxValues * kBins;
      boxes.push_back(net.reshape(branch(net, x, values, net.one_in(2)), {1, values, own}));
      scores.push_back(net.reshape(branch(net, x, kClasses, true), {1, kClasses, own}));
      cells += own;
    }
    ValueId box = net.concat(boxes, 2);
    if (!by_rows) {
      const ValueId bins = net.transpose(net.reshape(box, {1, kBoxValues, kBins, cells}), {0, 2, 1, 3});
      box = net.reshape(net.conv(net.add(ops::Softmax{1}, {bins}), 1), {1, kBoxValues, cells});
      box = net.binary(BinaryKind::mul, box, net.weights({1, cells}));
    }
    const ValueId all = net.concat({box, net.unary(UnaryKind::sigmoid, net.concat(scores, 2))}, 1);
    net.output(by_rows ? net.transpose(all, {0, 2, 1}) : all);
    steps = by_rows ? Ints{kValues, 1, 1} : Ints{1, 1, cells};
    inputs.gate = {{false, 0, 0, 0, {cells, 1, kBoxValues}, steps},
                   {true, 0, 0, kBoxValues * steps[2], {cells, 1, kClasses}, steps}};
    pixels.resize(kWidth * kHeight);
    for (uint8_t& pixel : pixels) pixel = net.pick(0, 255);
  }

  [[nodiscard]] Sampling picture(float least_score) const {
    const Rect all{0, 0, kWidth, kHeight};
    return {{kWidth, kHeight, ColourModel::grey, {{{pixels.data(), kWidth}}}}, all, all, least_score};
  }

  Net net;
  int64_t cells = 0;
  Ints steps;
  Specialisation inputs{.frames =
                            FrameInput{0, {1, kHeight, kWidth, {}, {80, 70, 90}, {0.02F, 0.03F, 0.01F}}}};
  std::vector<uint8_t> pixels;
};

std::vector<float> run(Request& request, const Sampling& picture) {
  return request.run({}, {&picture, 1})[0].to_floats();
}

std::unique_ptr<Request> request_for(const CompiledModel& model, const std::shared_ptr<Device>& device) {
  return std::make_shared<const Executable>(write_blob(model), device)->create_request();
}

Graph calibrated(const Detector& detector, const std::shared_ptr<Device>& device) {
  Calibrator calibrator(detector.net);
  const Sampling picture = detector.picture(-INFINITY);
  const auto probe = request_for(
      compile(calibrator.probe(), device->target(), {}, {.frames = detector.inputs.frames}), device);
  calibrator.observe(probe->run({}, {&picture, 1}));
  return apply_calibration(detector.net, calibrator.finish());
}

TEST_P(NarrowKernels, SparseHeadsGiveEveryBitAtTheCellsThatPass) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    const Detector detector(seed, seed % 2 == 0);
    const Graph graph =
        seed / 2 == 1 && multiplies(Element::u8) ? calibrated(detector, device_) : Graph(detector.net);
    const Precision precision = seed / 2 == 2 && gains_by_bf16() ? Precision::bf16 : Precision::as_file;
    const CompiledModel model = compile(graph, device_->target(), {precision}, detector.inputs);
    ASSERT_GE(count(model.partitions[0].program.value(), "sparse"), 2);
    const auto request = request_for(model, device_);
    const std::vector<float> whole = run(*request, detector.picture(-INFINITY));
    const auto at = [&](int64_t cell, int64_t value) {
      return cell * detector.steps[0] + value * detector.steps[2];
    };
    std::vector<float> best;
    for (int64_t cell = 0; cell < detector.cells; ++cell)
      best.push_back(std::max({whole[at(cell, 4)], whole[at(cell, 5)], whole[at(cell, 6)]}));
    std::vector<float> ranked = best;
    std::ranges::sort(ranked, std::greater());

    for (const size_t passing : {1, 7, 60}) {
      // A request of its own, whose memory holds nothing of the whole run.
      const std::vector<float> sparse =
          run(*request_for(model, device_), detector.picture(ranked[passing - 1]));
      int64_t left_out = 0;
      for (int64_t cell = 0; cell < detector.cells; ++cell) {
        for (int64_t value = 0; value < kValues; ++value) {
          const bool is_same = sparse[at(cell, value)] == whole[at(cell, value)];
          ASSERT_TRUE(is_same || (value < kBoxValues && best[cell] < ranked[passing - 1])) << cell;
          ASSERT_TRUE(std::isfinite(sparse[at(cell, value)]));
          left_out += is_same ? 0 : 1;
        }
      }
      EXPECT_GT(left_out, detector.cells);
    }
  }
}

int sparse_layers(const Detector& detector) {
  const CompiledModel model = compile(detector.net, cpu::make_device()->target(), {}, detector.inputs);
  return count(model.partitions[0].program.value(), "sparse");
}

TEST(SparseHeads, EveryLayerOfABoxBranchIsSparse) {
  Detector detector(3, true);
  const auto layers =
      std::ranges::count(detector.net.nodes(), "Conv", [](const Node& node) { return node.op.name(); });
  // All but the two levels' own layers, and the five of each branch of scores.
  EXPECT_EQ(sparse_layers(detector), layers - 12);
}

TEST(SparseHeads, WhatElseIsReadStaysWhole) {
  Detector also_read(3, true);
  const ValueId rows = also_read.net.outputs()[0].value;
  also_read.net.output(also_read.net.add(ops::Reduce{ops::ReduceKind::sum, {1}}, {rows}));
  EXPECT_EQ(sparse_layers(also_read), 0);

  Detector shifted(3, true);  // each cell's box is the next one's
  shifted.inputs.gate[0].start += kValues;
  shifted.inputs.gate[0].sizes[0] -= 1;
  shifted.inputs.gate[1].first_cell = 1000;
  EXPECT_EQ(sparse_layers(shifted), 0);

  Detector beyond(3, true);
  beyond.inputs.gate[0].sizes[0] += 1;
  EXPECT_EQ(sparse_layers(beyond), 0);
}

}  // namespace
}  // namespace sluice::test
