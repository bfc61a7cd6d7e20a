#pragma once

#include "core/frame/store.hpp"
#include "core/media/decoders/heads/output_picture.hpp"

// The ways in which a model's output, with more or less help, becomes a frame that is mapped for writing.

namespace sluice {

/// The rows that are put together before they are stored.
inline constexpr int kPaintedRows = 16;

/// For a model that gives only luma, of `area` in a canvas that is `scale` times the source's size: the
/// colours are the source's, enlarged. False if a value was not finite.
bool paint_luma(const FloatPixels& luma, const Frame& source, int scale, const Frame& canvas,
                const Rect& area);

/// Stretches a map over the canvas. Near things are bright and far ones dark; flow has a hue for each
/// direction, and is white where nothing moves.
void paint_map(const DenseMap& map, const OutputPicture& output, const Frame& canvas);

}  // namespace sluice
