// Heads that give an attribute: a label, a line of text, an embedding or plain values.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "core/media/decoders/heads/head_table.hpp"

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

Activation read_activation(const HeadTable& table) {
  return table.inputs.description.choice(table.key("activation"), {"auto", "none", "sigmoid", "softmax"},
                                         Activation::automatic);
}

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
  OneOutput(const HeadTable& table, std::vector<std::string_view> keys) {
    keys.insert(keys.begin(), "output");
    table.allow_only(std::move(keys));
    output_ = table.output();
    sizes_ = table.sizes_of(output_);
  }

  virtual void interpret(Values values, const Sampling& sampling, Findings& findings) const = 0;

  size_t output_ = 0;
  Shape sizes_;  ///< of one picture's part, without the axes of size 1
};

class LabelHead final : public OneOutput {
 public:
  explicit LabelHead(const HeadTable& table)
      : OneOutput(table, {"name", "activation", "threshold", "top", "labels", "labels-file"}),
        name_(table.name(table.inputs.model_name)),
        activation_(read_activation(table)),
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
  explicit TextHead(const HeadTable& table)
      : OneOutput(table, {"name", "activation", "threshold", "blank", "labels", "labels-file"}),
        name_(table.name("text")),
        activation_(read_activation(table)),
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

/// Scaled to a length of 1, so that a dot product is a cosine.
class EmbeddingHead final : public OneOutput {
 public:
  explicit EmbeddingHead(const HeadTable& table)
      : OneOutput(table, {"name", "pooling"}), name_(table.name(kEmbedding)) {
    if (!table.has("pooling")) return;
    const HeadInputs& inputs = table.inputs;
    const Shape& shape = inputs.model.outputs[output_].type.shape;
    const bool is_mean = inputs.description.flag(table.key("pooling"), "first", "mean");
    if (shape.size() != 3 && shape.size() != 4)
      inputs.model.misfit(
          output_, fmt::format("[{0},tokens,values] or [{0},values,rows,columns]", inputs.model.batch));
    const int64_t tokens = shape.size() == 3 ? shape[1] : shape[2] * shape[3];
    pooling_ = shape.size() == 3 ? Pooling{shape[2], 1, is_mean ? tokens : 1, shape[2]}
                                 : Pooling{shape[1], tokens, is_mean ? tokens : 1, 1};
  }

  [[nodiscard]] std::string embedding() const override { return name_; }

 private:
  struct Pooling {
    int64_t values;
    int64_t value_stride;
    int64_t tokens;  ///< that are summed
    int64_t token_stride;
  };

  void interpret(Values values, const Sampling& /*sampling*/, Findings& findings) const override {
    std::vector<float> pooled(pooling_ ? pooling_->values : 0);
    for (int64_t i = 0; i < std::ssize(pooled); ++i) {
      for (int64_t token = 0; token < pooling_->tokens; ++token)
        pooled[i] += values[i * pooling_->value_stride + token * pooling_->token_stride];
    }
    if (pooling_) values = pooled;
    double squares = 0;
    for (const double value : values) squares += value * value;
    const double length = squares > 0 ? std::sqrt(squares) : 1;
    for (float& value : values) value = static_cast<float>(value / length);
    findings.attributes.push_back(
        {.name = name_, .kind = Attribute::Kind::vector, .values = {values.begin(), values.end()}});
  }

  std::string name_;
  std::optional<Pooling> pooling_;
};

/// A regression, such as an age or a head's angle.
class ValueHead final : public OneOutput {
 public:
  explicit ValueHead(const HeadTable& table)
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

}  // namespace

std::unique_ptr<const Head> label_head(const HeadTable& table) { return std::make_unique<LabelHead>(table); }

std::unique_ptr<const Head> text_head(const HeadTable& table) { return std::make_unique<TextHead>(table); }

std::unique_ptr<const Head> embedding_head(const HeadTable& table) {
  return std::make_unique<EmbeddingHead>(table);
}

std::unique_ptr<const Head> value_head(const HeadTable& table) { return std::make_unique<ValueHead>(table); }

}  // namespace sluice
