#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace sluice {

/// A file of a gallery.
struct GalleryFile {
  std::string name;  ///< of whom it shows
  uintmax_t bytes = 0;
  int64_t changed = 0;
  bool operator==(const GalleryFile&) const = default;
};

/// By their paths: NAME/PICTURE, and NAME.jpg and the like. Hidden files, and notes, are left out. Fails if
/// the folder cannot be read, or holds too many.
std::map<std::string, GalleryFile> list_gallery(const std::string& folder);

}  // namespace sluice
