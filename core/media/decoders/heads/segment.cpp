// Semantic segmentation: a plane of scores for each class, one plane for a foreground, or class numbers.

#include <algorithm>

#include "core/media/decoders/heads/head.hpp"
#include "core/media/decoders/heads/planes.hpp"

namespace sluice {
namespace {

/// A cell of a class mask is one byte.
constexpr int kMaxClasses = 256;

constexpr std::array<std::string_view, 10> kKeys{"decoder",     "output",     "name",       "layout",
                                                 "values",      "threshold",  "background", "labels",
                                                 "labels-file", "first-class"};

class SegmentHead final : public Head {
 public:
  explicit SegmentHead(const HeadInputs& inputs) {
    Description& description = inputs.description;
    description.allow_only("segment", kKeys);
    output_ = inputs.model.any_output(description.text("segment.output", inputs.model.outputs.at(0).name));
    const bool is_integer = !is_float(inputs.model.outputs[output_].type.element);
    numbered_ = description.flag("segment.decoder", "scores", "classes", is_integer);
    read_shape(description, inputs.model);
    name_ = description.text("segment.name", inputs.model_name);
    if (!numbered_) are_logits_ = description.flag("segment.values", "probabilities", "logits", planes_ > 1);
    if (is_binary()) threshold_ = read_share(description, "segment.threshold", inputs.reading.threshold, 0.5);
    background_ = description.integer("segment.background", 0, -1, kMaxClasses - 1);

    if (is_binary()) description.suggest("segment.labels", Labels{"background", "foreground"}, "Sluice");
    const size_t classes = numbered_ ? 0 : static_cast<size_t>(std::max(planes_, 2));
    Labels labels = inputs.labels.labels(description, "segment", classes);
    labels.resize(std::min<size_t>(labels.size(), kMaxClasses));
    if (labels.empty()) labels = numbers_as_labels(kMaxClasses);
    if (!inputs.reading.opaque.empty()) opaque_ = select_classes(labels, inputs.reading.opaque);
    labels_ = share(std::move(labels));
  }

  void read(Tensors outputs, int picture, const Sampling& sampling, Findings& findings) const override {
    const Tensor output = outputs[output_].row(picture).cast(Element::f32);
    const std::span<const float> values = output.as<const float>();
    if (!all_finite(values)) {
      findings.non_finite = true;
      return;
    }
    const std::vector<uint8_t> classes = classes_of(values);
    const Edges input{0, 0, static_cast<float>(size_.input_width), static_cast<float>(size_.input_height)};
    const MaskGrid grid(to_stored(input, sampling), sampling, size_);
    const auto cell = [&](int column, int row) { return static_cast<size_t>(row) * size_.columns + column; };
    findings.class_masks.push_back(
        {name_,
         grid.nearest([&](int column, int row) { return classes[cell(column, row)]; },
                      static_cast<uint8_t>(std::max(background_, 0))),
         labels_, background_});
    if (opaque_.empty()) return;
    std::vector<float> levels(classes.size());
    for (size_t i = 0; i < levels.size(); ++i) levels[i] = 255 * opacity(values, i, classes[i]) + 0.5F;
    findings.alpha = grid.bilinear([&](int column, int row) { return levels[cell(column, row)]; });
  }

  [[nodiscard]] SharedList<ClassName> classes() const override { return class_names(*labels_); }

 private:
  [[nodiscard]] bool is_binary() const { return !numbered_ && planes_ == 1; }

  void read_shape(Description& description, const DecoderInputs& model) {
    Shape shape = model.outputs[output_].type.shape;
    if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
    const auto misfit = [&] {
      model.misfit(output_, numbered_ ? fmt::format("[{},rows,columns]", model.batch)
                                      : fmt::format("[{},classes,rows,columns] with up to {} classes",
                                                    model.batch, kMaxClasses));
    };
    if (shape.size() != 4 || !model.is_fixed_batch(shape)) misfit();
    interleaved_ = are_planes_interleaved(description, "segment.layout", shape, model.width, model.height);
    if (interleaved_) std::rotate(shape.begin() + 1, shape.begin() + 3, shape.end());
    if (shape[1] > (numbered_ ? 1 : kMaxClasses) || shape[2] * shape[3] == 1) misfit();
    planes_ = static_cast<int>(shape[1]);
    size_ = {static_cast<int>(shape[3]), static_cast<int>(shape[2]), model.width, model.height};
  }

  [[nodiscard]] size_t cells() const { return static_cast<size_t>(size_.columns) * size_.rows; }
  [[nodiscard]] size_t cell_step() const { return interleaved_ ? planes_ : 1; }
  [[nodiscard]] size_t plane_step() const { return interleaved_ ? 1 : cells(); }
  [[nodiscard]] float foreground(float value) const {
    return are_logits_ ? sigmoid(value) : std::clamp(value, 0.0F, 1.0F);
  }

  [[nodiscard]] std::vector<uint8_t> classes_of(std::span<const float> values) const {
    std::vector<uint8_t> classes(cells());
    if (numbered_) {
      for (size_t i = 0; i < classes.size(); ++i) {
        require(values[i] >= 0 && values[i] < static_cast<float>(labels_->size()),
                "the model gave class {}, but there are only {} labels, which start at class 0", values[i],
                labels_->size());
        classes[i] = static_cast<uint8_t>(values[i]);
      }
    } else if (is_binary()) {
      for (size_t i = 0; i < classes.size(); ++i) classes[i] = foreground(values[i]) >= threshold_ ? 1 : 0;
    } else {
      const size_t step = plane_step();
      for (size_t i = 0; i < classes.size(); ++i) classes[i] = best_plane(&values[i * cell_step()], step);
    }
    return classes;
  }

  [[nodiscard]] uint8_t best_plane(const float* scores, size_t step) const {
    int best = 0;
    float highest = scores[0];
    for (int plane = 1; plane < planes_; ++plane) {
      const float score = scores[plane * step];
      best = score > highest ? plane : best;
      highest = std::max(highest, score);
    }
    return static_cast<uint8_t>(best);
  }

  /// From 0 to 1: the odds of the best opaque class against the best of the others, so that the edge is where
  /// the class mask has it.
  [[nodiscard]] float opacity(std::span<const float> values, size_t cell, uint8_t best) const {
    if (numbered_) return opaque_[best] ? 1 : 0;
    if (is_binary()) {
      const float share = foreground(values[cell]);
      return (opaque_[1] ? share : 0) + (opaque_[0] ? 1 - share : 0);
    }
    std::array<float, 2> highest{-INFINITY, -INFINITY};
    for (int plane = 0; plane < planes_; ++plane) {
      float& side = highest[opaque_[plane] ? 1 : 0];
      side = std::max(side, values[cell * cell_step() + plane * plane_step()]);
    }
    const float ours = std::max(highest[1], 0.0F);
    const float total = ours + std::max(highest[0], 0.0F);
    const float share = are_logits_ ? sigmoid(highest[1] - highest[0]) : total > 0 ? ours / total : 0;
    // Sharpens the edge. Without this, whatever the model is unsure of would be half transparent.
    constexpr float kSteepness = 5;
    return std::clamp((share - 0.5F) * kSteepness + 0.5F, 0.0F, 1.0F);
  }

  size_t output_ = 0;
  std::string name_;
  PlaneSize size_;
  int planes_ = 1;
  bool numbered_ = false;
  bool interleaved_ = false;
  bool are_logits_ = false;
  float threshold_ = 0;
  int background_ = 0;
  SharedList<std::string> labels_;
  std::vector<bool> opaque_;  ///< by class; empty if no alpha is wanted
};

}  // namespace

Heads segment_heads(const HeadInputs& inputs) {
  Heads heads;
  heads.push_back(std::make_unique<SegmentHead>(inputs));
  return heads;
}

}  // namespace sluice
