// NanoDet's head: for each cell, class scores and a histogram of the distance to each side of the box. They
// are in cls_pred_stride_S and dis_pred_stride_S for each stride S; NanoDet-Plus joins them all in one
// output.

#include "core/media/decoders/decoder.hpp"
#include "core/media/decoders/value_checks.hpp"

namespace sluice {
namespace {

class NanodetDecoder final : public Decoder {
 public:
  NanodetDecoder(Description& description, const DecoderInputs& model)
      : bins_(description.integer("detect.bins", 8, 2, 64)),
        from_centre_(description.flag("detect.origin", "corner", "centre", true)),
        joined_(model.outputs.size() == 1) {
    const std::vector<Grid> grids = read_grids(description, model);
    const int64_t distances = 4 * bins_;
    for (const Grid& grid : grids) {
      Level& level = levels_.emplace_back(Level{grid});
      if (!joined_) {
        level.scores = model.output(fmt::format("cls_pred_stride_{}", grid.stride));
        level.distances = model.output(fmt::format("dis_pred_stride_{}", grid.stride),
                                       {model.batch, grid.cells(), distances});
      }
      const Shape& shape = model.outputs[model.output(model.outputs[level.scores].name)].type.shape;
      const int64_t cells = joined_ ? grids.back().end() : grid.cells();
      if (classes_ == 0 && shape.size() == 3)
        classes_ = static_cast<int>(shape[2] - (joined_ ? distances : 0));
      if (classes_ < 1 || shape != Shape{model.batch, cells, classes_ + (joined_ ? distances : 0)}) {
        model.misfit(level.scores, fmt::format("[{},{},classes{}]", model.batch, cells,
                                               joined_ ? fmt::format("+{}", distances) : ""));
      }
    }
  }

  [[nodiscard]] int classes() const override { return classes_; }

  void find(Tensors outputs, int picture, Candidates& candidates) const override {
    for (const Level& level : levels_) {
      const OutputValues scores(outputs[level.scores], picture);
      const OutputValues distances(outputs[level.distances], picture);
      const auto stride = static_cast<float>(level.grid.stride);
      const float inset = from_centre_ ? (stride - 1) / 2 / stride : 0;
      for (int64_t cell = 0; cell < level.grid.cells(); ++cell) {
        const int64_t row = level.grid.first + cell;
        const int64_t offset = joined_ ? row * (classes_ + 4 * bins_) : cell * classes_;
        if (scores.are_below(candidates.threshold(), offset, classes_)) continue;
        const BestClass best = best_class(scores, offset, classes_);
        if (!candidates.passes(best.value)) continue;
        const auto side = [&](int index) {
          return stride *
                 expected_bin(distances, (joined_ ? offset + classes_ : cell * 4 * bins_) + index * bins_);
        };
        const Keypoint origin = level.grid.point(cell, inset, inset);
        const Edges edges{origin.x - side(0), origin.y - side(1), origin.x + side(2), origin.y + side(3)};
        candidates.add({edges, best.value, best.id, row});
      }
    }
  }

  [[nodiscard]] bool check(Tensors outputs, int picture) const override {
    const Level& level = levels_.front();
    const OutputValues scores(outputs[level.scores], picture);
    const int64_t step = classes_ + (joined_ ? 4 * bins_ : 0);
    int64_t logits = 0;
    for (int64_t cell = 0; cell < level.grid.cells(); ++cell) logits += scores[cell * step] < -0.05F ? 1 : 0;
    if (2 * logits > level.grid.cells()) contradict_logits();
    return true;
  }

 private:
  struct Level {
    Grid grid;
    size_t scores = 0;
    size_t distances = 0;
  };

  /// The mean of the bins' numbers, weighted by the softmax of their logits.
  [[nodiscard]] float expected_bin(const OutputValues& logits, int64_t offset) const {
    const float highest = best_class(logits, offset, bins_).value;
    float total = 0;
    float moment = 0;
    for (int bin = 0; bin < bins_; ++bin) {
      const float weight = std::exp(logits[offset + bin] - highest);
      total += weight;
      moment += weight * static_cast<float>(bin);
    }
    return moment / total;
  }

  int bins_;
  bool from_centre_;
  bool joined_;
  std::vector<Level> levels_;
  int classes_ = 0;
};

}  // namespace

DecoderKind nanodet_decoder() {
  return {"nanodet", {"strides", "bins", "origin"}, make_decoder<NanodetDecoder>};
}

}  // namespace sluice
