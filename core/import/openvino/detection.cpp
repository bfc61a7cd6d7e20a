#include "core/graph/ops/detection.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/import/openvino/call.hpp"

// The layers at the end of SSD and YOLO detectors.

namespace sluice::openvino {
namespace {

constexpr int64_t kMaxPriors = int64_t{1} << 22U;

/// A box of every cell, in pixels from the cell's centre.
struct Prior {
  float width;
  float height;
  float x = 0;
  float y = 0;
  bool clipped = false;  ///< its near sides stay above 0, and its far ones below 1
};

/// The first two inputs give the heights and widths of the grid and of the picture.
struct PriorGrid {
  explicit PriorGrid(const Call& call)
      : cells(call.const_ints(0)), picture(call.const_tensor(1).to_floats()) {
    require(cells.size() == 2 && picture.size() == 2 && element_count(cells) > 0,
            "expected a height and a width");
    step_y = picture[0] / static_cast<float>(cells[0]);
    step_x = picture[1] / static_cast<float>(cells[1]);
  }

  /// [2, 4 * boxes]: the corners as fractions of the picture, and their variances.
  [[nodiscard]] Expr lay_out(const Call& call, const std::vector<Prior>& priors) const {
    std::vector<float> variances = call->floats("variance");
    require(variances.size() <= 1 || variances.size() == 4, "there are {} variances", variances.size());
    variances.resize(4, variances.empty() ? 0.1F : variances[0]);
    require(!priors.empty() && std::ssize(priors) <= kMaxPriors / element_count(cells),
            "there are no boxes, or absurdly many");
    std::vector<float> values;
    for (int64_t cell = 0; cell < cells[0] * cells[1]; ++cell) {
      const int64_t row = cell / cells[1];
      for (const Prior& prior : priors) {
        const float x = (static_cast<float>(cell % cells[1]) + offset) * step_x + prior.x;
        const float y = (static_cast<float>(row) + offset) * step_y + prior.y;
        const float low = prior.clipped ? 0 : -INFINITY;
        const float high = prior.clipped ? 1 : INFINITY;
        values.insert(values.end(), {std::max((x - prior.width / 2) / picture[1], low),
                                     std::max((y - prior.height / 2) / picture[0], low),
                                     std::min((x + prior.width / 2) / picture[1], high),
                                     std::min((y + prior.height / 2) / picture[0], high)});
      }
    }
    const int64_t count = std::ssize(values);
    const Expr corners = call.constant(Tensor::floats({1, count}, values));
    const Expr repeated = broadcast(call.constant(Tensor::floats({4}, variances)), {count / 4, 4});
    return concat(
        {call->flag("clip") ? unary(UnaryKind::clip, corners, 0, 1) : corners, reshape(repeated, {1, count})},
        0);
  }

  Ints cells;
  std::vector<float> picture;
  float step_x;
  float step_y;
  float offset = 0.5F;
};

Results clustered_priors(const Call& call) {
  PriorGrid grid(call);
  grid.offset = static_cast<float>(call->real("offset"));
  const auto step = [&](std::string_view name) {
    return static_cast<float>(call->real(name, 0) != 0 ? call->real(name) : call->real("step", 0));
  };
  if (step("step_w") != 0 || step("step_h") != 0) {
    grid.step_x = step("step_w");
    grid.step_y = step("step_h");
  }
  const std::vector<float> widths = call->floats("width");
  const std::vector<float> heights = call->floats("height");
  require(widths.size() == heights.size(), "there are {} widths and {} heights", widths.size(),
          heights.size());
  std::vector<Prior> priors;
  for (size_t i = 0; i < widths.size(); ++i) priors.push_back({widths[i], heights[i]});
  return grid.lay_out(call, priors);
}

std::vector<float> short_list(const Call& call, std::string_view name) {
  std::vector<float> values = call->floats(name);
  require(values.size() <= 64, "the attribute '{}' has {} entries; the limit is 64", name, values.size());
  return values;
}

/// 1 first, and none twice.
std::vector<float> aspect_ratios(const Call& call) {
  std::vector<float> ratios{1};
  for (const float ratio : short_list(call, "aspect_ratio")) {
    if (std::ranges::any_of(ratios, [&](float known) { return std::abs(known - ratio) < 1e-6F; })) continue;
    ratios.push_back(ratio);
    if (call->flag("flip")) ratios.push_back(1 / ratio);
  }
  return ratios;
}

Prior stretched(float size, float ratio) { return {size * std::sqrt(ratio), size / std::sqrt(ratio)}; }

/// Boxes of fixed sizes, each repeated in a small grid within the cell.
std::vector<Prior> dense_priors(const Call& call) {
  const std::vector<float> sizes = short_list(call, "fixed_size");
  const std::vector<float> densities = short_list(call, "density");
  std::vector<float> ratios = short_list(call, "fixed_ratio");
  if (ratios.empty()) ratios = aspect_ratios(call);
  std::vector<Prior> priors;
  for (size_t i = 0; i < sizes.size(); ++i) {
    require(i < densities.size() && densities[i] >= 1 && densities[i] <= 16,
            "each fixed size needs a density from 1 to 16");
    const auto density = static_cast<int>(densities[i]);
    const float shift = std::floor(sizes[i] / static_cast<float>(density));
    const auto place = [&](int index) {
      return (static_cast<float>(index) + 0.5F) * shift - std::floor(sizes[i] / 2);
    };
    for (const float ratio : ratios) {
      const Prior box = stretched(sizes[i], ratio);
      for (int copy = 0; copy < density * density; ++copy)
        priors.push_back({box.width, box.height, place(copy % density), place(copy / density), true});
    }
  }
  return priors;
}

/// Unless all sizes are scaled, sizes and the step are fractions of the picture, and only the first size has
/// other ratios.
Results prior_boxes(const Call& call) {
  PriorGrid grid(call);
  const bool scale_all = call->flag("scale_all_sizes", true);
  const float unit = scale_all ? 1 : grid.picture[0];
  if (const auto step = static_cast<float>(call->real("step", 0)); step != 0) {
    grid.step_x = grid.step_y = !scale_all && step == -1 ? grid.step_y : step * unit;
    grid.offset = static_cast<float>(call->real("offset"));
  }
  const std::vector<float> least = short_list(call, "min_size");
  const std::vector<float> most = short_list(call, "max_size");
  const std::vector<float> ratios = aspect_ratios(call);
  std::vector<Prior> priors = dense_priors(call);
  for (size_t i = 0; i < least.size(); ++i) {
    priors.push_back(stretched(least[i] * unit, 1));
    const int64_t after_first = std::ssize(priors);
    for (size_t r = 1; r < ratios.size() && (scale_all || i + 1 == least.size()); ++r)
      priors.push_back(stretched(least[scale_all ? i : 0] * unit, ratios[r]));
    if (i >= most.size()) continue;
    priors.insert(
        call->flag("min_max_aspect_ratios_order", true) ? priors.begin() + after_first : priors.end(),
        stretched(std::sqrt(least[i] * unit * most[i]), 1));
  }
  return grid.lay_out(call, priors);
}

/// [batch, priors, 1 or classes, 4]
Expr decode_boxes(const Call& call, int64_t count) {
  const bool normalised = call->flag("normalized");
  const int64_t sets = call[2].size(0);
  const auto plane = [&](int64_t row) { return reshape(slice(call[2], 1, row, 1), {sets, count, 1, -1}); };
  Expr priors = plane(0);
  if (!normalised) {
    const auto width = static_cast<float>(call->real("input_width", 1));
    const auto height = static_cast<float>(call->real("input_height", 1));
    priors =
        slice(priors, 3, 1, 4) / call.constant(Tensor::floats({4}, std::array{width, height, width, height}));
  }
  Expr offsets = reshape(call[0], {call[0].size(0), count, -1, 4});
  if (!call->flag("variance_encoded_in_target")) {
    require(normalised, "priors in pixels with variances of their own are not supported");
    offsets = offsets * plane(1);
  }
  if (parse_enum("code type", call->choice("code_type", "caffe.priorboxparameter.corner"),
                 {"caffe.priorboxparameter.corner", "caffe.priorboxparameter.center_size"}) == 0)
    return offsets + priors;
  const Expr near = slice(priors, 3, 0, 2);
  const Expr size = slice(priors, 3, 2, 2) - near;
  const Expr middle = near + size / 2;
  const Expr centre = slice(offsets, 3, 0, 2) * size + middle;
  const Expr half = size / 2;
  const Expr reach = unary(UnaryKind::exp, slice(offsets, 3, 2, 2)) * half;
  return concat({centre - reach, centre + reach}, 3);
}

/// Inputs: offsets [batch, priors * (1 or classes) * 4], scores [batch, priors * classes], and priors.
Results detection_output(const Call& call) {
  require(call.inputs().size() == 3 && !call->flag("decrease_label_id"),
          "only the usual form is supported: three inputs, and no decrease_label_id");
  const int64_t batch = call[0].size(0);
  const int64_t count = call[2].size(2) / (call->flag("normalized") ? 4 : 5);
  require(call[0].is_static() && call[1].is_static() && call[2].is_static() && count > 0,
          "there are no priors, or their number depends on the data");
  const Expr boxes = decode_boxes(call, count);
  const Expr scores = reshape(call[1], {batch, count, -1});
  const int64_t candidates = std::clamp<int64_t>(call->integer("top_k", -1), -1, kMaxExtent);
  const int64_t kept = call->ints("keep_top_k", {-1})[0];
  const SelectDetections op{call->integer("background_label_id", 0),
                            candidates > 0 ? candidates : -1,
                            kept > 0 ? kept : (candidates > 0 ? candidates : count) * scores.size(2),
                            static_cast<float>(call->real("confidence_threshold", 0)),
                            static_cast<float>(call->real("nms_threshold")),
                            call->flag("clip_after_nms")};
  return unsqueeze(
      emit(op, {call->flag("clip_before_nms") ? unary(UnaryKind::clip, boxes, 0, 1) : boxes, scores}),
      {0, 1});
}

/// Results: rows of (picture, class, box), rows of (picture, class, score), and their number.
Results suppression(const Call& call) {
  require(!call.optional(5) || call.const_number(5) == 0, "soft suppression is not supported");
  Exprs operands{call[0], call[1]};
  for (const Element element : {Element::i64, Element::f32, Element::f32}) {
    const Expr given = call.optional(operands.size());
    operands.push_back(given ? reshape(cast(given, element), {}) : call.constant(Tensor::scalar(element, 0)));
  }
  Expr rows = emit(NonMaxSuppression{parse_enum("box encoding", call->choice("box_encoding", "corner"),
                                                {"corner", "center"}) == 1},
                   operands);
  if (call->flag("sort_result_descending", true))
    rows = gather(rows, top_k(gather_nd(call[1], rows), 0, std::nullopt)[1], 0);
  const Expr scores =
      concat({cast(slice(rows, 1, 0, 2), Element::f32), unsqueeze(gather_nd(call[1], rows), {1})}, 1);
  const Element element = call->element("output_type", "i64");
  return Exprs{cast(rows, element), scores, cast(slice(shape_of(rows), 0, 0, 1), element)};
}

/// Each anchor's channels are its box, its objectness and its classes. The box's size stays as it is.
Results region_yolo(const Call& call) {
  const Shape shape = call.input_shape(0);
  const int64_t coordinates = call->integer("coords");
  const int64_t classes = call->integer("classes");
  require(
      shape.size() == 4 && coordinates >= 2 && coordinates <= shape[1] && classes >= 0 && classes <= shape[1],
      "the channels do not fit");
  const Expr anchors = reshape(call[0], {shape[0], -1, coordinates + 1 + classes, shape[2] * shape[3]});
  const auto squashed = [&](int64_t first, int64_t count) {
    return unary(UnaryKind::sigmoid, slice(anchors, 2, first, count));
  };
  const bool softmax = call->flag("do_softmax", true);
  const Expr y = concat({squashed(0, 2), slice(anchors, 2, 2, coordinates - 2), squashed(coordinates, 1),
                         softmax ? emit(Softmax{2}, {slice(anchors, 2, coordinates + 1, classes)})
                                 : squashed(coordinates + 1, classes)},
                        2);
  if (!softmax) return reshape(y, shape);
  const Shape before = axes_between(shape, 0, call[0].axis(call->integer("axis")));
  return reshape(
      y, joined(joined(before, {-1}), axes_between(shape, call[0].axis(call->integer("end_axis")) + 1)));
}

}  // namespace

Converters detection_converters() {
  return {
      {"DetectionOutput", detection_output},
      {"NonMaxSuppression", suppression, 5},
      {"PriorBox", prior_boxes},
      {"PriorBoxClustered", clustered_priors},
      {"RegionYolo", region_yolo},
  };
}

}  // namespace sluice::openvino
