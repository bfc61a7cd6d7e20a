#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "core/media/decoders/heads/head.hpp"
#include "core/media/video/recipe/picture_input.hpp"

namespace sluice {

inline constexpr std::string_view kOpenSizeNote = "the model leaves its size open";

/// All that describing a model needs of it.
struct ModelOutline {
  std::string path;
  Signature signature;
  std::function<Types(const Specialisation&)> output_types;
  std::string format = "onnx";  ///< or "openvino"
  /// Gives the outputs for a test picture. Empty if the model cannot be run.
  std::function<std::vector<Tensor>(const PictureInput&)> run;
  SizeCheck check_size;  ///< if empty, the model runs only at the size that it declares
};

/// A model's description, complete and checked against the model.
struct Recipe {
  PictureInput input;
  Types output_types;  ///< what the heads were made for
  Heads heads;
  std::string toml;
  std::vector<std::string> assumptions;
  std::vector<std::string> warnings;  ///< why its results may be wrong
  Task task = Task::infer;
  std::string model_path;
  std::string description_path;  ///< of the user's file, or of where one would be found
  Description settings;          ///< from every source, and unread
  bool is_by_shapes = false;     ///< nothing but the model's ports chose its family
  float smoothing = 0;           ///< of keypoints along a track
  float match_threshold = 0.5F;
  /// Only the first pictures that give values to judge by are checked, so one odd frame cannot end a long
  /// run.
  std::unique_ptr<std::atomic<int>> checks_left = std::make_unique<std::atomic<int>>(8);

  /// What the model says of one picture of a run. Fails, with advice, if its values are not as described.
  [[nodiscard]] Findings decode(Tensors outputs, int picture, const Sampling& sampling) const;
};

/// Takes each setting from the first of: `reading`; the description that it names, or else the one beside the
/// model; the model's metadata; the shipped description that fits.
Recipe find_recipe(const ModelOutline& model, const Reading& reading);

}  // namespace sluice
