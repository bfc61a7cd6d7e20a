#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/import/source.hpp"
#include "core/media/descriptions/description.hpp"

namespace sluice {

/// A model's ports, with the shapes that they have for a picture of this size.
struct ModelPorts {
  std::vector<Declared> inputs;
  std::vector<Declared> outputs;
  int width = 0;
  int height = 0;
};

/// A shipped description: one of the files in `families`.
struct Family {
  /// Its rank among the families that fit one model's shapes.
  enum class Choice : uint8_t {
    first,
    second,  ///< only where the model's values rule out the first
    last,    ///< the same, and only for a detector, since other kinds of model have these shapes too
  };

  std::string_view name;
  std::string_view toml;

  /// Its settings, then those of the family that it names, if any.
  [[nodiscard]] Description description() const;

  /// Whether it is ever chosen by a model's ports alone, and these, as declared, allow it. This spares
  /// importing a model at the size of every family.
  [[nodiscard]] bool may_match(const Signature& signature, std::string_view format) const;
  /// Whether each pattern of its [match] table is met by a port.
  [[nodiscard]] bool matches(const ModelPorts& ports) const;
  /// Whether its models may have this output beside those that are read.
  [[nodiscard]] bool leaves_unread(const Declared& output) const;
  [[nodiscard]] Choice choice() const;
  /// The keys of [detect] in which its exports differ, and which a model's values may therefore change.
  /// One written as KEY=VALUE may change only to that value.
  [[nodiscard]] const Description::Texts& open_keys() const;
  /// What a model that matches might want instead of this family's input. Empty if the ports, by its
  /// [confirm] table, leave no doubt.
  [[nodiscard]] std::string ambiguity(const ModelPorts& ports) const;
  /// Why a model that matches might have other anchors than this family's. Empty if it cannot.
  [[nodiscard]] const std::string& anchor_doubt() const;
  /// Whether it is for audio, and matches the ports as the model declares them.
  [[nodiscard]] bool fits_audio(const Signature& signature) const;
};

std::span<const Family> families();

/// The one that the description's key "family" names.
const Family& named_family(Description description);
const Family& family_called(std::string_view name);

/// Whether a user's description, which may be empty, makes this a model for audio and not for video.
bool describes_audio(const Description& given, const Signature& signature);

/// "yard.toml" for "yard.onnx".
std::string usual_description(const std::string& model_path);
/// The path of the user's description: `given`, or else "yard.toml" or "yard.onnx.toml" beside "yard.onnx".
/// Empty if there is none.
std::string find_description(const std::string& model_path, const std::string& given);

}  // namespace sluice
