#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "core/compiler/specialisation.hpp"
#include "core/media/decoders/decoder.hpp"
#include "core/media/descriptions/description.hpp"
#include "core/media/results/geometry.hpp"
#include "core/media/video/recipe/clip.hpp"
#include "core/media/video/recipe/crop.hpp"

namespace sluice {

/// How a model wants its pictures: the [input], [crop], [clip], [state] and [constants] tables of its
/// description.
struct PictureInput {
  FrameInput frames;
  Resize resize = Resize::stretch;
  double crop_share = 1;
  CropRounding crop_rounding = CropRounding::nearest;
  bool as_mediapipe = false;  ///< see Warp
  Crop crop;
  Clip clip;
  bool clips_keypoints = true;  ///< to the part of the frame that the model saw
  int largest_side = 0;         ///< if not 0, the size may follow each picture's, up to this
  std::vector<StatePorts> state;
  /// One for each input of the model: a constant's value for one picture, or the shape of state. Empty for
  /// those that take pictures.
  std::vector<InputBinding> others;
  bool has_channel_axis = true;  ///< a grey input may lack it
  Gate gate;                     ///< for a batch of 1

  [[nodiscard]] int width() const { return static_cast<int>(frames.sample.width); }
  [[nodiscard]] int height() const { return static_cast<int>(frames.sample.height); }
  [[nodiscard]] int64_t batch() const { return frames.sample.batch / clip.frames; }
  /// Whether a frame's results depend on those before it.
  [[nodiscard]] bool is_temporal() const { return clip.frames > 1 || !state.empty(); }
  [[nodiscard]] Sampling fit(const Frame& frame, Rect region) const {
    if (as_mediapipe) return fit_as_mediapipe(frame, region, resize == Resize::letterbox, width(), height());
    return fit_region(frame, region, resize, width(), height(), crop_share, crop_rounding);
  }
  [[nodiscard]] Specialisation specialisation(int64_t pictures) const;
};

inline constexpr auto kPictureInputKeys = std::to_array<std::string_view>(
    {"layout", "width", "height", "placeholder-size", "channels", "resize", "filter", "crop-share",
     "crop-rounding", "sampling", "largest-side", "clip-keypoints", "pad", "range", "mean", "std"});

/// The position of the input that takes the picture: of those that are not state, the first with 4 axes, or
/// else with 5, or else the first.
size_t picture_input_of(std::span<const Declared> inputs, std::span<const StatePorts> state = {});

struct OpenSides {
  bool width = false;
  bool height = false;
};
/// The sides of the picture that the model's file does not fix.
OpenSides open_sides(std::span<const Declared> inputs);

struct PictureSize {
  int64_t batch = 1;
  int64_t width = 0;
  int64_t height = 0;
  auto operator<=>(const PictureSize&) const = default;
};

/// A wish to run a model at another size than its file declares.
struct SizeChange {
  PictureSize declared;
  PictureSize wanted;
  std::function<Specialisation(PictureSize)> inputs_at;
};
/// Says what stands in the way, if anything.
using SizeCheck = std::function<std::optional<std::string>(const SizeChange&)>;

/// Puts the option `input-size`, unless it is empty, above the description's own width and height.
void impose_input_size(Description& description, std::string_view size);

/// An open batch axis is 1. A size that the model declares is kept, unless the description overrides it and
/// there is a `check` that allows that. Throws Misfit if the model takes no picture, or has another input
/// that the description gives no value.
PictureInput read_picture_input(Description& description, std::span<const Declared> inputs,
                                const SizeCheck& check = {}, std::vector<StatePorts> state = {});

}  // namespace sluice
