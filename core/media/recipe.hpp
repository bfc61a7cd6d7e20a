#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/media/decoders/decoder.hpp"
#include "core/media/detector.hpp"
#include "core/media/labels.hpp"
#include "core/media/picture_input.hpp"

namespace sluice {

/// All that describing a model needs of it.
struct ModelOutline {
  std::string path;
  Signature signature;
  std::function<Types(const Specialisation&)> output_types;
};

/// A detection model's description, complete and checked against the model.
struct Recipe {
  PictureInput input;
  Types output_types;  ///< what the decoder was made for
  std::unique_ptr<const Decoder> decoder;
  Labels labels;  ///< one for each class
  float threshold = 0;
  float iou_threshold = 0;
  std::string toml;
  std::vector<std::string> assumptions;

  /// The objects in one picture of a run. `wanted` has a flag for each class.
  [[nodiscard]] Detections decode(Tensors outputs, int picture, const Sampling& sampling,
                                  const std::vector<bool>& wanted) const;
};

/// Takes each setting from the first of: `labels_file`; the description at `description_path`, or else beside
/// the model; the model's metadata; the shipped description that fits. Either path may be empty.
Recipe find_recipe(const ModelOutline& model, const std::string& description_path,
                   const std::string& labels_file);

}  // namespace sluice
