#include "core/media/gallery/listing.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostPictures = 20'000;
constexpr int kDeepest = 16;

bool is_left_out(const fs::path& path) {
  constexpr std::array kOtherEndings{".csv", ".db", ".ini", ".json", ".md", ".toml", ".txt", ".xmp"};
  const std::string name = path.filename();
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "lost+found" ||
         std::ranges::any_of(kOtherEndings, [&](const char* ending) {
           return equal_ignoring_case(path.extension().string(), ending);
         });
}

}  // namespace

std::map<std::string, GalleryFile> list_gallery(const std::string& folder) {
  std::map<std::string, GalleryFile> files;
  const auto add = [&](const fs::directory_entry& entry, const fs::path& name) {
    std::error_code gone;
    if (is_left_out(entry.path()) || !entry.is_regular_file(gone)) return;
    files[entry.path()] = {name, entry.file_size(gone),
                           entry.last_write_time(gone).time_since_epoch().count()};
    require(files.size() <= kMostPictures, Cause::bad_setting, "the gallery {} has over {} pictures", folder,
            kMostPictures);
  };
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      add(entry, entry.path().stem());
      if (is_left_out(entry.path()) || !entry.is_directory()) continue;
      fs::recursive_directory_iterator inner(entry, fs::directory_options::follow_directory_symlink);
      for (; inner != end(inner); ++inner) {
        require(inner.depth() < kDeepest, Cause::bad_setting,
                "the gallery's folder {} is nested over {} deep, or has a link to itself",
                entry.path().string(), kDeepest);
        if (is_left_out(inner->path())) inner.disable_recursion_pending();
        add(*inner, entry.path().filename());
      }
    }
  } catch (const fs::filesystem_error& error) {
    fail(error.code() == std::errc::no_such_file_or_directory ? Cause::not_found : Cause::cannot_read,
         "cannot read the gallery {}: {}", error.path1().empty() ? folder : error.path1().string(),
         error.code().message());
  }
  return files;
}

}  // namespace sluice
