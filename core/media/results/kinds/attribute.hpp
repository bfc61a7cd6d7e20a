#pragma once

#include "core/media/results/json.hpp"

namespace sluice {

struct Guess {
  std::string label;
  int label_id = 0;
  float confidence = 0;
};

/// What one head of a model says about an object or a frame.
struct Attribute {
  static constexpr const char* kRecordKey = "attributes";
  enum class Kind : uint8_t { label, text, vector };

  std::string name;
  Kind kind = Kind::label;
  std::string text;               ///< the label, or the text that was read
  int label_id = 0;               ///< of a label
  float confidence = 0;           ///< of a label or text
  std::vector<Guess> runners_up;  ///< of a label, best first
  std::vector<float> values;      ///< of a vector

  void move_positions(const auto& /*motion*/) {}

  [[nodiscard]] double likeness(const Attribute& other) const {
    return kind == Kind::vector ? likeness_of(values, other.values) : text == other.text;
  }

  [[nodiscard]] std::string to_json() const {
    using namespace record_json;
    const auto value = [](float one) { return std::isfinite(one) ? fmt::format("{:.6g}", one) : "null"; };
    const auto guess = [](const Guess& one) {
      return "{" + label_keys(one.label, one.label_id, one.confidence) + "}";
    };
    if (kind == Kind::vector) return fmt::format(R"({{"values":[{}]}})", listed(values, value));
    if (kind == Kind::text)
      return fmt::format(R"({{"text":{},"confidence":{}}})", quote(text), number(confidence, 3));
    return "{" + label_keys(text, label_id, confidence) + optional_list("runners_up", runners_up, guess) +
           "}";
  }
};

/// The tracker compares objects by the vector attribute of this name.
inline constexpr const char* kEmbedding = "embedding";

}  // namespace sluice
