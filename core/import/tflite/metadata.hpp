#pragma once

#include <vector>

#include "core/import/source.hpp"

namespace sluice::tflite {

class Model;

/// What a file says about how it is to be used, as text. Numbers have spaces between them.
///
/// Under "tflite/input/N/" and "tflite/output/N/", counting from 0:
///
///     name                   in the metadata, where "location" and "score" are roles
///     content                "image", "boxes" or "audio"
///     colour-space, size     "RGB" or "GRAYSCALE"; the usual width and height
///     mean, std              of pixels from 0 to 255
///     box-columns, box-units such as "y1 x1 y2 x2"; "fraction" or "pixels"
///     sample-rate, channels
///     threshold, calibrated  of scores
///     labels/LOCALE          the name of a file; the locale may be empty
///     made-by, result        the op that computes an output, and which of its results that is
///
/// Under "tflite/":
///
///     file/NAME, unreadable/NAME   the text of such a file, or else why there is none
///     detector/..., segmenter/...  MediaPipe's tables
///     variable-tensors             present if recurrent layers keep their state from run to run
///
/// The files that Ultralytics appends are under their own names. Fails on metadata that is damaged.
std::vector<MetadataEntry> read_metadata(const Model& model);

}  // namespace sluice::tflite
