#include "core/graph/ops/detection.hpp"

#include <algorithm>
#include <array>

#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/import/tflite/call.hpp"
#include "core/import/tflite/flex_options.hpp"

// The custom op that ends TensorFlow's SSD and EfficientDet: it decodes the boxes, and chooses among them.

namespace sluice::tflite {
namespace {

constexpr int64_t kUsualRowsPerClass = 100;

/// Offsets [batch, count, 4 or more] and anchors [count, 4] are y, x, height, width. Gives top, left, bottom,
/// right.
Expr decode_boxes(Expr offsets, Expr anchors, const FlexOptions& options) {
  require(offsets.rank() == 3 && offsets.size(2) >= 4 && anchors.shape() == Shape{offsets.size(1), 4},
          "boxes of {} do not fit anchors of {}", to_string(offsets.shape()), to_string(anchors.shape()));
  // With the coordinates first, the arithmetic runs along the boxes.
  offsets = swap_axes(slice(offsets, 2, 0, 4), 1, 2);
  anchors = swap_axes(anchors, 0, 1);
  const std::array scales{options.scale("y_scale"), options.scale("x_scale"), options.scale("h_scale"),
                          options.scale("w_scale")};
  offsets = offsets / offsets.with(Tensor::floats({4, 1}, scales));
  const Expr sizes = slice(anchors, 0, 2, 2);
  const Expr shift = slice(offsets, 1, 0, 2) * sizes;
  const Expr centre = shift + slice(anchors, 0, 0, 2);
  const Expr growth = unary(UnaryKind::exp, slice(offsets, 1, 2, 2));
  const Expr half = growth * (sizes * 0.5);
  return swap_axes(concat({centre - half, centre + half}, 1), 1, 2);
}

/// The rows that suppression leaves, each with a box and one or more classes.
struct Chosen {
  Expr is_filled;  ///< [batch, rows]
  Expr box;        ///< [batch, rows]: its number
  Expr classes;    ///< [batch, rows, classes of a row]
  Expr scores;     ///< the same
};

/// "Regular" suppression: within each class, so that a box may stay for several.
Chosen choose_by_class(const RankDetections& rank, Expr boxes, Expr scores) {
  const Expr ranked = emit(rank, {boxes, scores});
  const Expr is_filled = less_equal(ranked.scalar(0), ranked);
  const Expr place = unsqueeze(binary(BinaryKind::max, ranked, ranked.scalar(0)), {2});
  const Expr classes = place.scalar(static_cast<double>(scores.size(2)));
  const Expr box = squeeze(place / classes, {2});
  const Expr own_scores = gather(scores, box, 1, 1);
  const Expr label = binary(BinaryKind::mod, place, classes);
  return {is_filled, box, label, gather_elements(own_scores, label, 2)};
}

/// "Fast" suppression: across the classes, by each box's best score. A box that stays names its best classes.
Chosen choose_by_box(const RankDetections& rank, Expr boxes, Expr scores, int64_t classes_per_box) {
  const Expr ranked = emit(rank, {boxes, reduce(ReduceKind::max, scores, {2})});
  const Expr is_filled = less_equal(ranked.scalar(0), ranked);
  const Expr box = binary(BinaryKind::max, ranked, ranked.scalar(0));
  const int64_t found = std::min(classes_per_box, scores.size(2));
  Exprs best = top_k(gather(scores, box, 1, 1), 2, found);
  for (Expr& values : best) values = pad(values, {0, 0, 0}, {0, 0, classes_per_box - found});
  return {is_filled, box, best[1], best[0]};
}

/// Inputs: offsets, scores that may start with a background's, and anchors. Results: boxes, classes, scores
/// and the number of boxes, all floats. The rows past that number are zeros.
Results detection_post_process(const Call& call) {
  const FlexOptions options(call.custom_options());
  const Expr boxes = decode_boxes(call[0], call[2], options);
  const int64_t classes = options.integer("num_classes", 1);
  const Shape shape = known_shape(call[1]);
  require(shape.size() == 3 && shape[1] > 0 && (shape[2] == classes || shape[2] == classes + 1),
          "scores of {} do not fit {} classes", to_string(shape), classes);
  const Expr scores = slice(call[1], 2, shape[2] - classes, classes);

  const int64_t rows = options.integer("max_detections", 1);
  const int64_t classes_per_box = options.integer("max_classes_per_detection", 1);
  const bool is_by_class = options.integer("use_regular_nms", 0, 0) != 0;
  const RankDetections rank{
      rows, is_by_class ? options.integer("detections_per_class", 1, kUsualRowsPerClass) : rows,
      options.real("nms_score_threshold", 0), options.scale("nms_iou_threshold")};
  const Chosen chosen = is_by_class ? choose_by_class(rank, boxes, scores)
                                    : choose_by_box(rank, boxes, scores, classes_per_box);

  // From [batch, rows, classes of a row or 1, values] to a table with room for every class of every box.
  const int64_t each = chosen.classes.size(2);
  const auto table = [&](Expr values) {
    const Expr is_filled = unsqueeze(chosen.is_filled, {2, 3});
    const Expr floats = broadcast(cast(values, Element::f32), {shape[0], rows, each, values.size(3)});
    const Expr filled = select(is_filled, floats, floats.scalar(0));
    return pad(reshape(filled, {shape[0], rows * each, values.size(3)}), {0, 0, 0},
               {0, rows * (classes_per_box - each), 0});
  };
  return Exprs{table(unsqueeze(gather(boxes, chosen.box, 1, 1), {2})),
               squeeze(table(unsqueeze(chosen.classes, {3})), {2}),
               squeeze(table(unsqueeze(chosen.scores, {3})), {2}),
               squeeze(reduce(ReduceKind::sum, cast(chosen.is_filled, Element::f32), {1}), {1})};
}

}  // namespace

Converters detection_converters() { return {{"TFLite_Detection_PostProcess", detection_post_process}}; }

}  // namespace sluice::tflite
