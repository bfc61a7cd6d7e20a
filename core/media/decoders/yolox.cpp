// YOLOX's raw head: one row for each cell of each stride, holding a box, an objectness and class scores.

#include "core/media/decoders/decoder.hpp"

namespace sluice {
namespace {

constexpr int kObjectness = 4;
constexpr int kFirstClass = 5;

/// Other heads have this shape, with boxes in pixels. No offset in cells, or logarithm of a size, is this
/// large.
void require_cells(const OutputValues& values, int64_t pair) {
  const auto is_large = [](float value) { return std::isfinite(value) && value > 10; };
  require(!is_large(values[pair]) || !is_large(values[pair + 1]),
          "the model has YOLOX's shape, but its boxes are already in pixels: describe its [input], and under "
          "[detect] set decoder = \"yolo\", layout = \"by-row\" and, if it has one, objectness = \"first\"");
}

class YoloxDecoder final : public Decoder {
 public:
  YoloxDecoder(Description& description, const DecoderInputs& model)
      : output_(model.output(description.text("detect.output", model.outputs.at(0).name))),
        grids_(read_grids(description, model)) {
    int64_t rows = 0;
    for (const Grid& grid : grids_) rows += grid.cells();
    const Shape& shape = model.outputs[output_].type.shape;
    if (shape.size() != 3 || shape[0] != model.batch || shape[1] != rows || shape[2] <= kFirstClass) {
      model.misfit(output_, fmt::format("[{},{},5+classes]", model.batch, rows));
    }
    classes_ = static_cast<int>(shape[2] - kFirstClass);
  }

  [[nodiscard]] int classes() const override { return classes_; }

  void find(Tensors outputs, int picture, Candidates& candidates) const override {
    const OutputValues values(outputs[output_], picture);
    int64_t row = 0;
    for (const Grid& grid : grids_) {
      for (int64_t cell = 0; cell < grid.cells(); ++cell, ++row) {
        const int64_t offset = row * (kFirstClass + classes_);
        // Class scores are at most 1, so nearly every row ends here.
        const float objectness = values[offset + kObjectness];
        if (!candidates.passes(objectness)) continue;
        const BestClass best = best_class(values, offset + kFirstClass, classes_);
        const float score = objectness * best.value;
        if (!candidates.passes(score)) continue;
        require_cells(values, offset + 2);
        candidates.add({grid.box(cell, values, offset), score, best.id, row});
      }
    }
    require_cells(values,
                  (row - 1) * (kFirstClass + classes_));  // in pixels, this centre is in the far corner
  }

 private:
  size_t output_;
  std::vector<Grid> grids_;
  int classes_ = 0;
};

}  // namespace

DecoderKind yolox_decoder() {
  static constexpr std::array<std::string_view, 2> kKeys{"output", "strides"};
  return {"yolox", kKeys, make_decoder<YoloxDecoder>};
}

}  // namespace sluice
