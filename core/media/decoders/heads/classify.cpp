// Heads that speak of a whole picture: a label, a line of text, landmarks, an embedding or plain values.

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/media/decoders/heads/head.hpp"

namespace sluice {
namespace {

using Values = std::span<float>;

enum class Activation : uint8_t { automatic, none, sigmoid, softmax };

/// Whether a softmax made them, allowing for half precision.
bool are_probabilities(Values values) {
  return std::all_of(values.begin(), values.end(), [](float value) { return value >= 0; }) &&
         std::abs(std::accumulate(values.begin(), values.end(), 0.0) - 1) < 0.02;
}

void activate(Values values, Activation activation) {
  if (activation == Activation::none || (activation == Activation::automatic && are_probabilities(values)))
    return;
  if (activation == Activation::sigmoid) {
    for (float& value : values) value = sigmoid(value);
  } else {
    softmax(values);
  }
}

/// One table of the description: [classify], or [classify.NAME] for each of several heads.
struct Table {
  const HeadInputs& inputs;
  std::string path;

  [[nodiscard]] std::string key(std::string_view name) const { return fmt::format("{}.{}", path, name); }
  /// Empty for [classify].
  [[nodiscard]] std::string own_name() const {
    return path.substr(std::min(path.find('.'), path.size() - 1) + 1);
  }

  /// Of the attribute.
  [[nodiscard]] std::string name(const std::string& fallback) const {
    return inputs.description.text(key("name"), own_name().empty() ? fallback : own_name());
  }

  [[nodiscard]] Activation activation() const {
    return inputs.description.choice(key("activation"), {"auto", "none", "sigmoid", "softmax"},
                                     Activation::automatic);
  }

  [[nodiscard]] float threshold() const {
    return read_share(inputs.description, key("threshold"), inputs.reading.threshold, 0);
  }
};

/// A head that reads one output, all of which must be finite.
class OneOutput : public Head {
 public:
  void read(Tensors outputs, int picture, const Sampling& sampling, Findings& findings) const final {
    std::vector<float> values = outputs[output_].row(picture).to_floats();
    if (all_finite(values)) {
      interpret(values, sampling, findings);
    } else {
      findings.non_finite = true;
    }
  }

 protected:
  OneOutput(const Table& table, std::vector<std::string_view> keys) {
    keys.insert(keys.begin(), {"decoder", "output"});
    table.inputs.description.allow_only(table.path, keys);
    const DecoderInputs& model = table.inputs.model;
    const std::string usual = table.own_name().empty() ? model.outputs.at(0).name : table.own_name();
    output_ = model.output(table.inputs.description.text(table.key("output"), usual));
    const Shape& shape = model.outputs[output_].type.shape;
    if (!model.is_fixed_batch(shape)) model.misfit(output_, fmt::format("[{},values...]", model.batch));
    std::copy_if(shape.begin() + 1, shape.end(), std::back_inserter(sizes_),
                 [](int64_t size) { return size > 1; });
  }

  virtual void interpret(Values values, const Sampling& sampling, Findings& findings) const = 0;

  size_t output_ = 0;
  Shape sizes_;  ///< of one picture's part, without the axes of size 1
};

class LabelHead final : public OneOutput {
 public:
  explicit LabelHead(const Table& table)
      : OneOutput(table, {"name", "activation", "threshold", "top", "labels", "labels-file"}),
        name_(table.name(table.inputs.model_name)),
        activation_(table.activation()),
        threshold_(table.threshold()) {
    const HeadInputs& inputs = table.inputs;
    if (sizes_.size() > 1) inputs.model.misfit(output_, fmt::format("[{},classes]", inputs.model.batch));
    if (sizes_.empty() && activation_ != Activation::none && activation_ != Activation::sigmoid) {
      throw Misfit(fmt::format("{} must be \"none\" or \"sigmoid\" for an output of one value",
                               table.key("activation")));
    }
    top_ = static_cast<size_t>(
        inputs.reading.top.value_or(inputs.description.integer(table.key("top"), 1, 1, kMaxLabels)));
    labels_ = inputs.labels.labels(inputs.description, table.path, sizes_.empty() ? 2 : sizes_[0]);
  }

 private:
  void interpret(Values values, const Sampling& /*sampling*/, Findings& findings) const override {
    activate(values, activation_);
    std::array either{1 - values[0], values[0]};
    if (values.size() == 1) values = either;
    std::vector<size_t> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    const auto end = order.begin() + static_cast<ptrdiff_t>(std::min(top_, order.size()));
    std::partial_sort(order.begin(), end, order.end(),
                      [&](size_t a, size_t b) { return std::pair(values[b], a) < std::pair(values[a], b); });
    std::vector<Guess> guesses;
    for (auto id = order.begin(); id != end && values[*id] >= threshold_; ++id) {
      guesses.push_back({labels_[*id], static_cast<int>(*id), values[*id]});
    }
    if (guesses.empty()) return;
    findings.attributes.push_back({name_,
                                   Attribute::Kind::label,
                                   guesses[0].label,
                                   guesses[0].label_id,
                                   guesses[0].confidence,
                                   {guesses.begin() + 1, guesses.end()}});
  }

  std::string name_;
  Activation activation_;
  float threshold_;
  size_t top_ = 1;
  Labels labels_;
};

/// Greedy CTC: the best class of each step, without repeats and blanks.
class TextHead final : public OneOutput {
 public:
  explicit TextHead(const Table& table)
      : OneOutput(table, {"name", "activation", "threshold", "blank", "labels", "labels-file"}),
        name_(table.name("text")),
        activation_(table.activation()),
        threshold_(table.threshold()),
        blank_first_(!table.inputs.description.flag(table.key("blank"), "first", "last")) {
    const HeadInputs& inputs = table.inputs;
    if (sizes_.size() != 2)
      inputs.model.misfit(output_, fmt::format("[{},steps,1+characters]", inputs.model.batch));
    characters_ =
        inputs.labels.characters(inputs.description, table.path, static_cast<size_t>(sizes_[1] - 1));
  }

  [[nodiscard]] bool takes_any_width() const override { return true; }

 private:
  void interpret(Values values, const Sampling& /*sampling*/, Findings& findings) const override {
    const size_t classes = characters_.size() + 1;
    const size_t blank = blank_first_ ? 0 : classes - 1;
    Attribute line{name_, Attribute::Kind::text};
    float count = 0;
    for (size_t previous = blank; !values.empty(); values = values.subspan(classes)) {
      const Values step = values.first(classes);
      const auto best = static_cast<size_t>(std::max_element(step.begin(), step.end()) - step.begin());
      if (std::exchange(previous, best) == best || best == blank) continue;
      activate(step, activation_);
      line.text += characters_[blank_first_ ? best - 1 : best];
      line.confidence += step[best];
      ++count;
    }
    line.confidence /= std::max(count, 1.0F);
    if (line.confidence >= threshold_) findings.attributes.push_back(std::move(line));
  }

  std::string name_;
  Activation activation_;
  float threshold_;
  bool blank_first_;
  Labels characters_;
};

class LandmarkHead final : public OneOutput {
 public:
  explicit LandmarkHead(const Table& table)
      : OneOutput(table, {"units", "keypoint-values"}),
        step_(table.inputs.description.integer(table.key("keypoint-values"), 2, 2, 3)) {
    const DecoderInputs& model = table.inputs.model;
    if (!table.inputs.description.flag(table.key("units"), "fraction", "pixels")) {
      unit_ = {static_cast<float>(model.width), static_cast<float>(model.height)};
    }
    if (sizes_.empty() || sizes_.back() % step_ != 0 || (sizes_.size() > 1 && sizes_.back() != step_)) {
      model.misfit(output_, fmt::format("[{},points,{}]", model.batch, step_));
    }
  }

  /// On a whole frame, the points are given an object of their own.
  [[nodiscard]] SharedList<ClassName> classes() const override { return class_names({kLandmarks}); }

 private:
  void interpret(Values values, const Sampling& sampling, Findings& findings) const override {
    for (; !values.empty(); values = values.subspan(step_)) {
      findings.keypoints.push_back(to_stored(
          Keypoint{values[0] * unit_.x, values[1] * unit_.y, step_ == 3 ? values[2] : 1}, sampling));
    }
  }

  int step_;
  Keypoint unit_{1, 1};
};

/// Scaled to a length of 1, so that a dot product is a cosine.
class EmbeddingHead final : public OneOutput {
 public:
  explicit EmbeddingHead(const Table& table) : OneOutput(table, {"name"}), name_(table.name(kEmbedding)) {}

 private:
  void interpret(Values values, const Sampling& /*sampling*/, Findings& findings) const override {
    double squares = 0;
    for (const double value : values) squares += value * value;
    const double length = squares > 0 ? std::sqrt(squares) : 1;
    for (float& value : values) value = static_cast<float>(value / length);
    findings.attributes.push_back(
        {.name = name_, .kind = Attribute::Kind::vector, .values = {values.begin(), values.end()}});
  }

  std::string name_;
};

/// A regression, such as an age or a head's angle.
class ValueHead final : public OneOutput {
 public:
  explicit ValueHead(const Table& table)
      : OneOutput(table, {"name", "scale"}),
        name_(table.name(table.inputs.model_name)),
        scale_(static_cast<float>(table.inputs.description.number(table.key("scale"), 1, -1e9, 1e9))) {}

 private:
  void interpret(Values values, const Sampling& /*sampling*/, Findings& findings) const override {
    for (float& value : values) value *= scale_;
    findings.attributes.push_back(
        {.name = name_, .kind = Attribute::Kind::vector, .values = {values.begin(), values.end()}});
  }

  std::string name_;
  float scale_;
};

template <class T>
std::unique_ptr<const Head> make(const Table& table) {
  return std::make_unique<T>(table);
}

constexpr std::array<std::string_view, 5> kDecoderNames{"labels", "text", "landmarks", "embedding", "values"};
constexpr std::array kMakers{make<LabelHead>, make<TextHead>, make<LandmarkHead>, make<EmbeddingHead>,
                             make<ValueHead>};

}  // namespace

Heads classify_heads(const HeadInputs& inputs) {
  Description::Texts paths = inputs.description.tables();
  std::erase_if(paths, [](const std::string& path) { return !path.starts_with("classify."); });
  if (paths.empty()) {
    paths.emplace_back("classify");
  } else {
    for (const std::string& name : inputs.description.names_in("classify")) {
      if (!inputs.description.states("classify." + name)) continue;
      inputs.description.refuse("classify." + name,
                                fmt::format("belongs in a head's table, such as [{}]", paths[0]));
    }
  }
  Heads heads;
  for (const std::string& path : paths) {
    const Table table{inputs, path};
    heads.push_back(kMakers[inputs.description.choice(table.key("decoder"), kDecoderNames, 0)](table));
  }
  return heads;
}

}  // namespace sluice
