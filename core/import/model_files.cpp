#include "core/import/model_files.hpp"

#include <filesystem>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/base/text.hpp"

namespace sluice {
namespace {

constexpr uint64_t kMaxWeightBytes = uint64_t{16} << 30U;

bool starts_with_ignoring_case(std::string_view text, std::string_view start) {
  return equal_ignoring_case(text.substr(0, start.size()), start);
}

/// Names what a failed download leaves behind.
void require_downloaded(std::string_view contents) {
  const std::string_view text = as_text(contents);
  require(!text.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`");
  require(!starts_with_ignoring_case(text, "<!doctype html") && !starts_with_ignoring_case(text, "<html"),
          "this is an HTML page, not a model; download the raw file instead");
}

}  // namespace

std::string_view as_text(std::string_view contents) {
  return trimmed(contents.substr(contents.starts_with("\xEF\xBB\xBF") ? 3 : 0));
}

ModelFiles::ModelFiles(std::vector<SourceFile> files, std::optional<std::string> folder)
    : folder_(std::move(folder)) {
  require(!files.empty(), "there is no model file");
  require(!files[0].contents.empty(), "the file is empty");
  require_downloaded(files[0].contents);
  for (SourceFile& file : files) {
    index_.emplace(file.name, files_.size());
    files_.push_back(std::move(file));
  }
}

std::string_view ModelFiles::weights(const std::string& name) {
  const std::filesystem::path path = std::filesystem::path(name).lexically_normal();
  require(
      !path.empty() && path.is_relative() && *path.begin() != ".." && name.find('\0') == std::string::npos,
      "the weights file '{}' is outside the model's folder", name);
  if (!index_.contains(path)) {
    require(folder_.has_value(), "the weights file '{}' is missing", name);
    files_.push_back({path, read_file(*folder_ / path, kMaxWeightBytes)});
    index_.emplace(path, files_.size() - 1);
    in_context(name, [&] { require_downloaded(files_.back().contents); });
  }
  return files_[index_.at(path)].contents;
}

std::string_view ModelFiles::weights(const std::string& name, uint64_t offset, uint64_t length) {
  const std::string_view contents = weights(name);
  require(offset <= contents.size() && length <= contents.size() - offset,
          "the weights file '{}' is too short: it has {} bytes, and {} are needed from offset {}", name,
          contents.size(), length, offset);
  return contents.substr(offset, length);
}

std::vector<SourceFile> ModelFiles::take() {
  return {std::make_move_iterator(files_.begin()), std::make_move_iterator(files_.end())};
}

}  // namespace sluice
