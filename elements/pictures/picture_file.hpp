#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/frame/image.hpp"

// Picture files, through gdk-pixbuf. A `type` is a media type, such as "image/png".

namespace sluice {

inline constexpr size_t kMostPictureBytes = 1 << 30;

/// Decodes one whole file, and gives `take` its picture, or each frame of its animation until that returns
/// false. They are opaque, and as stored. Only a frame of an animation lasts for some milliseconds. Fails
/// with a sentence if the picture is cut or damaged.
void decode_picture(std::string_view bytes, const std::string& type,
                    const std::function<bool(Image, int milliseconds)>& take);

/// The first picture in a file, as stored, whatever the file is called. Errors name it.
Image read_picture(const std::string& path);

/// A JPEG or a PNG of the stored pixels.
std::string encode_picture(const Image& image, const std::string& type);

}  // namespace sluice
