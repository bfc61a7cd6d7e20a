// From a decoder's candidates to objects: suppression, labels, keypoints, masks and the frame's pixels.

#include <algorithm>
#include <charconv>
#include <numeric>

#include "core/media/decoders/heads/head.hpp"
#include "core/media/decoders/heads/planes.hpp"
#include "core/media/decoders/suppression.hpp"
#include "core/media/results/reading_order.hpp"

namespace sluice {
namespace {

std::unique_ptr<const Decoder> read_decoder(Description& description, const DecoderInputs& model) {
  const std::vector<DecoderKind> kinds = decoder_kinds();
  std::vector<std::string_view> names;
  for (const DecoderKind& kind : kinds) names.push_back(kind.name);
  const DecoderKind& kind = kinds[description.choice("detect.decoder", names, 0)];
  std::vector<std::string_view> keys{"decoder",           "threshold",    "iou-threshold", "suppression",
                                     "suppression-scope", "max-objects",  "labels",        "labels-file",
                                     "first-class",       "value-checks", "enclose-circle"};
  keys.insert(keys.end(), kind.keys.begin(), kind.keys.end());
  description.allow_only("detect", keys);
  model.claimed.clear();
  return kind.make(description, model);
}

/// Without labels, and with no known number of classes, any number may be asked for.
std::vector<bool> wanted_classes(const Labels& labels, const std::vector<std::string>& names) {
  if (names.empty()) return {};
  if (!labels.empty()) return select_classes(labels, names);
  size_t highest = 0;
  for (const std::string& name : names) {
    size_t number = kMaxLabels;
    std::from_chars(name.data(), name.data() + name.size(), number);
    require(number < kMaxLabels,
            "the model has no labels, so \"{}\" names no class: give a number or a labels-file", name);
    highest = std::max(highest, number);
  }
  return select_classes(numbers_as_labels(highest + 1), names);
}

/// Whether a box, which may be rotated, has no part on the picture. One that only touches its edge has none.
bool is_in_padding(const Candidate& found, const Rect& picture) {
  const auto& [left, top, right, bottom] = found.edges;
  Edges bounds = found.edges;
  if (found.radians != 0) {
    const float cosine = std::abs(std::cos(found.radians));
    const float sine = std::abs(std::sin(found.radians));
    bounds = Edges::around(std::midpoint(left, right), std::midpoint(top, bottom),
                           (right - left) * cosine + (bottom - top) * sine,
                           (right - left) * sine + (bottom - top) * cosine);
  }
  const auto misses = [](float low, float high, int begin, int size) {
    const auto first = static_cast<float>(begin);
    const auto last = static_cast<float>(begin + size);
    return (low < first && high <= first) || (low >= last && high > last);
  };
  return misses(bounds.left, bounds.right, picture.x, picture.width) ||
         misses(bounds.top, bounds.bottom, picture.y, picture.height);
}

/// The numbers of two keypoints: a centre, and a point on a circle about it.
using Circle = std::array<size_t, 2>;

std::optional<Circle> read_circle(Description& description) {
  constexpr std::string_view kKey = "detect.enclose-circle";
  if (!description.has(kKey)) return std::nullopt;
  const std::vector<size_t> ends = description.whole_numbers(kKey);
  if (ends.size() != 2) description.refuse(kKey, "must be the numbers of two keypoints, such as [0, 1]");
  return Circle{ends[0], ends[1]};
}

Edges enclosing(const Edges& box, const Circle& circle, std::span<const Keypoint> points) {
  require(std::ranges::max(circle) < points.size(), Cause::bad_setting,
          "enclose-circle names keypoint {}, but the model gives only {}, from 0", std::ranges::max(circle),
          points.size());
  const Keypoint& centre = points[circle[0]];
  const float radius = std::hypot(points[circle[1]].x - centre.x, points[circle[1]].y - centre.y);
  return {std::min(box.left, centre.x - radius), std::min(box.top, centre.y - radius),
          std::max(box.right, centre.x + radius), std::max(box.bottom, centre.y + radius)};
}

class DetectHead final : public Head {
 public:
  explicit DetectHead(const HeadInputs& inputs)
      : decoder_(read_decoder(inputs.description, inputs.model)),
        prototypes_(decoder_->prototypes()),
        width_(inputs.model.width),
        height_(inputs.model.height),
        threshold_(read_share(inputs.description, "detect.threshold", inputs.reading.threshold, 0.5)),
        faint_below_(inputs.reading.faint_below),
        suppression_(
            inputs.description,
            read_share(inputs.description, "detect.iou-threshold", inputs.reading.iou_threshold, 0.45),
            decoder_->rotates()),
        // A mask may have as many cells as the model's input.
        limit_(inputs.description.integer("detect.max-objects", prototypes_ ? 300 : Candidates::kLimit, 1,
                                          Candidates::kLimit)),
        labels_(inputs.labels.labels(inputs.description, "detect", static_cast<size_t>(decoder_->classes()),
                                     decoder_->has_leading_background())),
        wanted_(wanted_classes(labels_, inputs.reading.classes)),
        circle_(read_circle(inputs.description)),
        checks_values_(!inputs.description.has("detect.value-checks") ||
                       !inputs.description.flag("detect.value-checks", "on", "off")) {}

  [[nodiscard]] bool check(Tensors outputs, int picture) const override {
    return !checks_values_ || decoder_->check(outputs, picture);
  }

  void read(Tensors outputs, int picture, const Sampling& sampling, Findings& findings) const override {
    Candidates candidates(threshold_, wanted_);
    decoder_->find(outputs, picture, candidates);
    candidates.thin_below(faint_below_);
    std::vector<Cluster> kept = suppression_.apply(candidates.ranked());
    std::erase_if(kept, [&](const Cluster& cluster) { return is_in_padding(cluster.best, sampling.target); });
    kept.resize(std::min(kept.size(), static_cast<size_t>(limit_)));
    for (const Cluster& cluster : kept) {
      const Candidate& found = cluster.best;
      const bool is_faint = found.score < faint_below_;
      Object object{.label = label_of(found.class_id),
                    .label_id = found.class_id,
                    .confidence = found.score,
                    .box = to_stored(cluster.edges(), sampling)};
      if (decoder_->rotates()) {
        object.rotated = to_stored(found.edges, found.radians, sampling);
        const auto& [x, y, w, h, degrees] = *object.rotated;
        if (!candidates.check(std::abs(x) + std::abs(y) + w + h)) continue;
        object.box = bounds_within(*object.rotated, sampling.source);
      }
      const auto keypoints_of = [&](const Candidate& member) -> std::vector<Keypoint> {
        const std::span<const Keypoint> added = candidates.keypoints_of(member);
        if (!added.empty() || is_faint) return {added.begin(), added.end()};
        std::optional<std::vector<Keypoint>> points = decoder_->keypoints(outputs, picture, member);
        if (points && candidates.check(*points)) return std::move(*points);
        findings.non_finite = true;
        return {};
      };
      const std::vector<Keypoint> points = cluster.keypoints(keypoints_of);
      for (const Keypoint& point : points) object.keypoints.push_back(to_stored(point, sampling));
      if (circle_ && !points.empty())
        object.box = to_stored(enclosing(cluster.edges(), *circle_, points), sampling);
      if (prototypes_ && !is_faint) {
        object.mask =
            mask(decoder_->mask_weights(outputs, picture, found),
                 OutputValues(outputs[prototypes_->output], picture), object.box, sampling, candidates);
      }
      findings.objects.push_back(std::move(object));
    }
    findings.non_finite |= candidates.saw_non_finite();
    if (finds_lines()) sort_for_reading(findings.objects, sampling.frame);
  }

  [[nodiscard]] bool takes_any_size() const override { return decoder_->finds_lines(); }
  [[nodiscard]] bool finds_lines() const override { return decoder_->finds_lines(); }

  [[nodiscard]] float least_confidence() const override { return threshold_; }

  [[nodiscard]] Gate gate() const override {
    // Below this so many cells pass that dense layers are faster.
    constexpr float kLeastThreshold = 0.02F;
    return threshold_ >= kLeastThreshold ? decoder_->gate(threshold_) : Gate{};
  }

  [[nodiscard]] SharedList<ClassName> classes() const override {
    if (!labels_.empty()) return class_names(labels_, wanted_);
    return wanted_.empty() ? nullptr : class_names(numbers_as_labels(wanted_.size()), wanted_);
  }

 private:
  [[nodiscard]] std::string label_of(int id) const {
    if (labels_.empty()) return std::to_string(id);
    require(id < std::ssize(labels_),
            "the model gave class {}, but there are only {} labels, which start at class 0", id,
            labels_.size());
    return labels_[static_cast<size_t>(id)];
  }

  /// The prototypes, weighted, are logits. They are summed only under the box, and interpolated before they
  /// become bytes, which keeps the outline where it would be at the size of the model's input.
  [[nodiscard]] std::optional<Mask> mask(const std::vector<float>& weights, const OutputValues& values,
                                         const Box& box, const Sampling& sampling,
                                         Candidates& candidates) const {
    constexpr float kLevelsALogit = 64;  // the slope of a sigmoid at 0
    const PlaneSize plane{prototypes_->columns, prototypes_->rows, width_, height_};
    const int64_t cell_step = prototypes_->channels_last ? prototypes_->count : 1;
    const int64_t plane_step = prototypes_->channels_last ? 1 : int64_t{plane.rows} * plane.columns;
    const MaskGrid grid(box, sampling, plane, 1.0 * width_ / plane.columns);
    const Rect part = grid.reach();
    std::vector<float> levels(static_cast<size_t>(part.width) * part.height, 128);
    for (int64_t index = 0; index < std::ssize(weights); ++index) {
      const float weight = weights[index] * kLevelsALogit;
      float* level = levels.data();
      for (int64_t row = part.y; row < part.y + part.height; ++row) {
        const int64_t start = index * plane_step + (row * plane.columns + part.x) * cell_step;
        for (int column = 0; column < part.width; ++column)
          *level++ += weight * values[start + column * cell_step];
      }
    }
    // Twice a level is checked, since interpolation takes differences.
    if (!std::ranges::all_of(levels, [&](float level) { return candidates.check(2 * level); })) return {};
    return grid.bilinear(
        [&](int column, int row) { return levels[(row - part.y) * part.width + column - part.x]; });
  }

  std::unique_ptr<const Decoder> decoder_;
  std::optional<Prototypes> prototypes_;
  int width_;
  int height_;
  float threshold_;
  float faint_below_;
  Suppression suppression_;
  int limit_;
  Labels labels_;  ///< empty if neither they nor their number are known
  std::vector<bool> wanted_;
  std::optional<Circle> circle_;
  bool checks_values_;
};

}  // namespace

Heads detect_heads(const HeadInputs& inputs) {
  Heads heads;
  heads.push_back(std::make_unique<DetectHead>(inputs));
  return heads;
}

}  // namespace sluice
