#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/frame/frame.hpp"

// What must be known of a picture file that its decoder does not say.

namespace sluice {

inline constexpr std::string_view kJpegStart = "\xFF\xD8\xFF";
inline constexpr std::string_view kPngStart = "\x89PNG";

/// The media type of a file that begins so, if it is a picture that Sluice reads. 32 bytes are enough.
std::optional<std::string> picture_type(std::string_view start);

/// Finds the end of a JPEG or a PNG whose bytes come in pieces.
class PictureEnd {
 public:
  /// `bytes` is all that has come, from the picture's start. Empty until its end is among them, and for any
  /// other format. Fails if another JPEG starts before the first has ended.
  std::optional<size_t> find(std::string_view bytes);

 private:
  size_t next_ = 0;  ///< where the search goes on
};

/// Whether a whole file's worth of picture lacks its end. Most decoders would make up the rest.
bool picture_is_cut(std::string_view bytes);

/// How many frames a GIF or an animated WebP has. A decoder repeats them for ever, and does not say. 0 for
/// any other file.
size_t animation_frames(std::string_view bytes);

/// What the EXIF data of a JPEG, PNG or WebP says must be done to show it. Empty if it has none that says.
std::optional<Orientation> exif_orientation(std::string_view bytes);

/// The turn for a value of EXIF's and TIFF's orientation field. Empty if it is not from 1 to 8.
std::optional<Orientation> orientation_of_number(uint64_t number);

/// Whether this JPEG says that those after it in its file belong to it, as previews and gain maps do.
bool has_companions(std::string_view bytes);

}  // namespace sluice
