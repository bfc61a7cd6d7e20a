#pragma once

#include <array>

#include "core/media/results/findings.hpp"
#include "core/media/video/recipe/picture_input.hpp"

// How to judge a description with no ground truth. Under the right one, a model is sure of what it finds,
// finds it in the same place when the picture is mirrored or moved, and finds nothing in a blank patch. A
// wrong input makes it unsure, and a wrong decoding puts results where they do not move with the picture.

namespace sluice {

/// One picture, shown to a model in four ways.
template <class T>
struct Views {
  T plain;
  std::array<T, 2> moved;  ///< mirrored; and shrunk towards a corner
  T blank;                 ///< one pixel of it
};

Views<Sampling> views_of(const Frame& picture, const PictureInput& input);

/// How many of a classifier's best labels `plausibility` wants to see.
inline constexpr int kLabelsJudged = 10;

/// From 0 to 1. Embeddings and plain values show nothing, and give 0.
double plausibility(const Views<Findings>& findings, const Frame& picture);

}  // namespace sluice
