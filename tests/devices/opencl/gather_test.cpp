// Outputs of which only the cells that pass come back, against the same request's whole outputs.

#include <cmath>

#include "core/compiler/compile.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/executable.hpp"
#include "devices/registry.hpp"
#include "tests/support/net.hpp"

namespace sluice::test {
namespace {

constexpr int kSide = 24;
constexpr int64_t kCells = kSide * kSide;
constexpr int64_t kBoxValues = 4;
constexpr int64_t kValues = 7;
constexpr int kBatch = 3;

struct Detector {
  /// `by_rows` gives [1, cells, values], and else [1, values, cells]. A white pixel gives NaN.
  Detector(unsigned seed, bool by_rows)
      : net(seed), steps(by_rows ? Ints{kValues, 1, 1} : Ints{1, 1, kCells}) {
    const ValueId x = net.unary(ops::UnaryKind::sqrt, net.binary(ops::BinaryKind::sub, net.number(254.5),
                                                                 net.input({1, 3, kSide, kSide})));
    const ValueId all = net.reshape(net.conv(x, kValues), {1, kValues, kCells});
    net.output(by_rows ? net.transpose(all, {0, 2, 1}) : all);
    inputs.gate = {{false, 0, 0, 0, {kCells, 1, kBoxValues}, steps},
                   {true, 0, 0, kBoxValues * steps[2], {kCells, 1, kValues - kBoxValues}, steps}};
  }

  [[nodiscard]] std::unique_ptr<Request> request() const {
    const std::shared_ptr<Device> device = open_device("opencl");
    return std::make_shared<const Executable>(write_blob(compile(net, device->target(), {}, inputs)), device)
        ->create_request();
  }

  /// So many random pictures, which last until the next call.
  std::vector<Sampling> pictures(int64_t count) {
    pixels.resize(kBatch * kCells);
    for (uint8_t& pixel : pixels) pixel = net.pick(0, 255);
    const Rect all{0, 0, kSide, kSide};
    std::vector<Sampling> made;
    for (int64_t index = 0; index < count; ++index) {
      const Frame frame{.width = kSide,
                        .height = kSide,
                        .model = ColourModel::grey,
                        .components = {{{pixels.data() + index * kCells, kSide}}},
                        .full_range = true};
      made.push_back({frame, all, all});
    }
    return made;
  }

  Net net;
  Ints steps;
  Specialisation inputs{.frames = FrameInput{0, {1, kSide, kSide}}, .widening = kBatch};
  std::vector<uint8_t> pixels;
};

/// Checks one picture, and gives the number of its cells that were left out.
int check_cells(const Detector& detector, std::span<const float> whole, std::span<const float> gathered,
                float least) {
  int left_out = 0;
  for (int64_t cell = 0; cell < kCells; ++cell) {
    const auto at = [&](int64_t value) { return cell * detector.steps[0] + value * detector.steps[2]; };
    bool passes = cell == kCells - 1;
    for (int64_t value = kBoxValues; value < kValues; ++value) passes |= !(whole[at(value)] < least);
    for (int64_t value = passes ? 0 : kBoxValues; value < kValues; ++value) {
      const float found = gathered[at(value)];
      const bool is_same = found == whole[at(value)] || (std::isnan(found) && std::isnan(whole[at(value)]));
      EXPECT_TRUE(passes ? is_same : found < least && std::isfinite(found))
          << "cell " << cell << ", value " << value;
    }
    left_out += gathered[at(kBoxValues)] != whole[at(kBoxValues)] && !passes ? 1 : 0;
  }
  return left_out;
}

TEST(OpenCl, CellsThatPassComeBackWholeAndNoOthersSeemToPass) {
  for (unsigned seed = 0; seed < 2; ++seed) {
    Detector detector(seed, seed % 2 == 0);
    const auto whole_request = detector.request();
    const auto request = detector.request();
    int left_out = 0;
    // From a few cells to nearly all, in runs of any size, and with whole runs between them.
    for (int run = 0; run < 12; ++run) {
      std::vector<Sampling> pictures = detector.pictures(detector.net.pick(1, kBatch));
      const std::vector<float> whole = whole_request->run({}, pictures)[0].to_floats();
      for (Sampling& picture : pictures) {
        const int64_t cell = detector.net.pick(0, kCells - 1);
        for (int64_t value = kBoxValues; run % 5 != 3 && value < kValues; ++value) {
          const float score = whole[cell * detector.steps[0] + value * detector.steps[2]];
          picture.least_score = std::max(picture.least_score, score);
        }
      }
      const std::vector<float> gathered = request->run({}, pictures)[0].to_floats();
      for (size_t index = 0; index < pictures.size(); ++index) {
        const auto part = [&](const std::vector<float>& all) {
          return std::span(all).subspan(index * kCells * kValues);
        };
        left_out += check_cells(detector, part(whole), part(gathered), pictures[index].least_score);
      }
    }
    EXPECT_GT(left_out, kCells);
  }
}

}  // namespace
}  // namespace sluice::test
