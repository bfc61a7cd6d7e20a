#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/media/descriptions/metadata/sources.hpp"

namespace sluice {

/// An input or output of a TFLite model, with its metadata. core/import/tflite/metadata.hpp lists the keys.
class TflitePort {
 public:
  /// `side` is "input" or "output". State is left out.
  static std::vector<TflitePort> all(const HintedModel& model, std::string_view side);

  [[nodiscard]] const Declared& declared() const { return *declared_; }
  /// "#1" for the first, as descriptions name an output.
  [[nodiscard]] std::string position() const;

  [[nodiscard]] std::string text(std::string_view name) const { return model_->metadata().text(key(name)); }
  [[nodiscard]] Description::Numbers numbers(std::string_view name) const {
    return model_->metadata().numbers(key(name));
  }
  [[nodiscard]] std::string origin(std::string_view name) const {
    return model_->metadata().origin(key(name));
  }
  /// Suggests the number or numbers called `name` as a `setting`, if there are any.
  void suggest_numbers(std::string_view name, std::string_view setting, Hints& hints) const;

  /// For `Hints::labels`; null if the port has none. They are those of the description's `locale`, or else
  /// the English ones, or else the first. With `adds_background`, a lone label is the second of two.
  [[nodiscard]] decltype(Hints::labels) labels(bool adds_background) const;

 private:
  TflitePort(const HintedModel& model, std::string_view side, size_t index, const Declared& declared)
      : model_(&model), side_(side), index_(index), declared_(&declared) {}

  [[nodiscard]] std::string key(std::string_view name) const;
  [[nodiscard]] std::string labels_file() const;

  const HintedModel* model_;
  std::string_view side_;
  size_t index_;
  const Declared* declared_;
};

/// Describes a detector, if the outputs are one's. False if they are not.
bool describe_tflite_detector(const HintedModel& model, const std::vector<TflitePort>& outputs, Hints& hints);

}  // namespace sluice
