// YOLOX's raw head: one row for each cell of each stride, holding a box, an objectness and class scores.

#include <algorithm>

#include "core/media/decoders/decoder.hpp"
#include "core/media/decoders/value_checks.hpp"

namespace sluice {
namespace {

constexpr int kObjectness = 4;
constexpr int kFirstClass = 5;

using Row = RowSample::Row;

class YoloxDecoder final : public Decoder {
 public:
  YoloxDecoder(Description& description, const DecoderInputs& model)
      : output_(model.output(description.text("detect.output", model.outputs.at(0).name))),
        grids_(read_grids(description, model)),
        rows_(grids_.back().end()) {
    const Shape& shape = model.outputs[output_].type.shape;
    if (shape.size() != 3 || shape[0] != model.batch || shape[1] != rows_ || shape[2] <= kFirstClass) {
      model.misfit(output_, fmt::format("[{},{},5+classes]", model.batch, rows_));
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
    // In pixels, this centre is in the far corner.
    require_cells(values, (row - 1) * (kFirstClass + classes_));
  }

  [[nodiscard]] bool check(Tensors outputs, int picture) const override {
    const RowSample sample = sample_of(OutputValues(outputs[output_], picture));
    const auto across = [&](const Row& row) { return centre_of(row.index).x; };
    if (sample.over(0.5, [](const Row& row) { return row[0] > 10 && row[1] > 10; }) ||
        sample.correlation(0, across) > 0.8)
      contradict_decoded(sample);
    const auto has_logits = [](const Row& row) {
      return !std::all_of(row.values.begin() + kObjectness, row.values.end(), is_probability);
    };
    if (sample.over(0.25, has_logits)) contradict_logits();
    return !sample.empty();
  }

 private:
  [[nodiscard]] RowSample sample_of(const OutputValues& values) const {
    const int64_t columns = kFirstClass + classes_;
    return {rows_, columns, [&](int64_t row, int64_t column) { return values[row * columns + column]; }};
  }

  [[nodiscard]] Keypoint centre_of(int64_t row) const {
    auto grid = grids_.begin();
    while (row >= grid->cells()) row -= grid++->cells();
    return grid->point(row, 0.5F, 0.5F);
  }

  /// No offset in cells, or logarithm of a size, is this large.
  void require_cells(const OutputValues& values, int64_t pair) const {
    const auto is_large = [](float value) { return std::isfinite(value) && value > 10; };
    if (is_large(values[pair]) && is_large(values[pair + 1])) contradict_decoded(sample_of(values));
  }

  /// Other heads have this shape, and decode their own boxes.
  [[noreturn]] void contradict_decoded(const RowSample& sample) const {
    const bool are_corners = sample.are_corners();
    const bool are_fractions = sample.all([](const Row& row) { return row[0] <= 4; });
    if (classes_ == 1 && are_corners && sample.all([](const Row& row) { return is_whole(row[kFirstClass]); }))
      contradict_deepstream(true);
    const auto remedy = [&](std::string_view model, int classes, std::string_view family,
                            std::string_view objectness) {
      return fmt::format(
          "# As the whole file, for {} ({} class{}):\nfamily = \"{}\"\n[detect]\ndecoder = \"yolo\"\nlayout "
          "= \"by-row\"\nobjectness = \"{}\"{}{}",
          model, classes, classes == 1 ? "" : "es", family, objectness,
          are_corners ? "\nbox-format = \"xyxy\"" : "", are_fractions ? "\nbox-units = \"fraction\"" : "");
    };
    std::vector<std::string> remedies{
        remedy("a YOLOX that decodes its own boxes", classes_, "yolox", "first"),
        remedy("a YOLOv8 or later, with a row for each candidate", classes_ + 1, "yolov8", "none")};
    if (classes_ + 1 == 80) std::swap(remedies[0], remedies[1]);
    // YOLOv6 has no objectness, and fills that column with ones.
    if (sample.all([](const Row& row) { return row[kObjectness] == 1; }))
      remedies = {remedy("YOLOv6", classes_, "yolov5", "first")};
    throw Contradiction(fmt::format("it has YOLOX's shape, but its boxes are already in {}",
                                    are_fractions ? "fractions" : "pixels"),
                        std::move(remedies));
  }

  size_t output_;
  std::vector<Grid> grids_;
  int64_t rows_;
  int classes_ = 0;
};

}  // namespace

DecoderKind yolox_decoder() { return {"yolox", {"output", "strides"}, make_decoder<YoloxDecoder>}; }

}  // namespace sluice
