#pragma once

// Picture files and drawing. In a build that lacks gdk-pixbuf, Pango or OpenCV, these throw.

#include "sluice/results.hpp"

namespace sluice::v1 {

/// A JPEG, PNG, TIFF, BMP, WebP or GIF as a viewer shows it: upright and opaque.
SLUICE_API Frame read_picture(const std::string& path);

/// The bytes of a file. `format` is "jpeg" or "png".
SLUICE_API std::string encode_picture(const Frame& frame, const std::string& format);

/// A copy of the frame as u8 [height, width, 3] of RGB, with its results drawn. The options are
/// sluiceoverlay's "draw", "blur" and "keep".
SLUICE_API Tensor draw(const Frame& frame, const Results& results, const Options& options = {});

}  // namespace sluice::v1
