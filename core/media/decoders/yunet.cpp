// YuNet's raw head: for each stride S, the outputs cls_S, obj_S, bbox_S and kps_S with one row a cell.

#include "core/media/decoders/decoder.hpp"

namespace sluice {
namespace {

constexpr int64_t kKeypoints = 5;

class YunetDecoder final : public Decoder {
 public:
  YunetDecoder(Description& description, const DecoderInputs& model) {
    for (const Grid& grid : read_grids(description, model)) {
      const auto output = [&](std::string_view prefix, int64_t columns) {
        return model.output(fmt::format("{}_{}", prefix, grid.stride), {model.batch, grid.cells(), columns});
      };
      levels_.push_back(
          {grid, output("cls", 1), output("obj", 1), output("bbox", 4), output("kps", 2 * kKeypoints)});
    }
  }

  [[nodiscard]] int classes() const override { return 1; }

  void find(Tensors outputs, int picture, Candidates& candidates) const override {
    for (const Level& level : levels_) {
      const OutputValues scores(outputs[level.scores], picture);
      const OutputValues objectness(outputs[level.objectness], picture);
      const OutputValues boxes(outputs[level.boxes], picture);
      for (int64_t cell = 0; cell < level.grid.cells(); ++cell) {
        if (!candidates.passes(objectness[cell])) continue;
        const float score = objectness[cell] * scores[cell];
        if (!candidates.passes(score)) continue;
        candidates.add({level.grid.box(cell, boxes, 4 * cell), score, 0, level.grid.first + cell});
      }
    }
  }

  [[nodiscard]] Extras extras() const override { return {Extras::Kind::keypoints, 2 * kKeypoints}; }

  [[nodiscard]] std::vector<float> extra_values(Tensors outputs, int picture, int64_t row) const override {
    auto level = levels_.rbegin();
    while (level->grid.first > row) ++level;
    const int64_t cell = row - level->grid.first;
    const OutputValues values(outputs[level->keypoints], picture);
    std::vector<float> points;
    for (int64_t k = cell * kKeypoints; k < (cell + 1) * kKeypoints; ++k) {
      const Keypoint point = level->grid.point(cell, values[2 * k], values[2 * k + 1]);
      points.insert(points.end(), {point.x, point.y});
    }
    return points;
  }

 private:
  /// The outputs of one stride.
  struct Level {
    Grid grid;
    size_t scores;
    size_t objectness;
    size_t boxes;
    size_t keypoints;
  };

  std::vector<Level> levels_;
};

}  // namespace

DecoderKind yunet_decoder() { return {"yunet", {"strides"}, make_decoder<YunetDecoder>}; }

}  // namespace sluice
