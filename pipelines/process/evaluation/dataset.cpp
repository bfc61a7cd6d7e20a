#include "pipelines/process/evaluation/dataset.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace sluice::process {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> files_in(const fs::path& folder, const std::vector<std::string>& endings) {
  std::vector<std::string> files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    if (std::ranges::count(endings, entry.path().extension().string()) > 0 &&
        !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

Dataset read_dataset(const fs::path& path, const fs::path& images) {
  std::error_code error;
  require(fs::exists(path, error), Cause::not_found, "there is no dataset {}", path.string());
  if (!fs::is_directory(path))
    return equal_ignoring_case(path.extension().string(), ".json") ? read_coco_dataset(path, images)
                                                                   : read_yolo_dataset(path);
  std::vector<std::string> found = files_in(path, {".yaml", ".yml"});
  if (found.empty() && fs::is_directory(path / "labels")) return read_yolo_dataset(path);
  if (found.empty()) found = files_in(path, {".json"});
  for (const char* below : {"annotations", "valid", "val"}) {
    if (found.empty()) found = files_in(path / below, {".json"});
  }
  require(found.size() <= 1, Cause::bad_setting, "{} may hold several datasets, so name one: {}",
          path.string(), joined(std::span(found).first(std::min<size_t>(found.size(), 8))));
  return found.empty() ? read_yolo_dataset(path) : read_dataset(found[0], images);
}

}  // namespace sluice::process
