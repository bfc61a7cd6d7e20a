#pragma once

#include <deque>
#include <map>
#include <optional>

#include "core/import/source.hpp"

namespace sluice {

/// The files of a model that is being parsed. Weight files are read from its folder when first named.
class ModelFiles {
 public:
  /// Without a folder, `files` is all there is. Fails if the first is empty, or is what a failed download
  /// leaves.
  ModelFiles(std::vector<SourceFile> files, std::optional<std::string> folder);

  [[nodiscard]] const SourceFile& model() const { return files_.front(); }
  [[nodiscard]] const std::optional<std::string>& folder() const { return folder_; }
  /// Whether a file was given or has been read.
  [[nodiscard]] bool has(const std::string& name) const { return index_.contains(name); }
  /// The contents last until `take`. Fails, naming the file, if it is missing or outside the model's folder.
  std::string_view weights(const std::string& name);
  /// The same for a part of the file; also fails if the file is too short.
  std::string_view weights(const std::string& name, uint64_t offset, uint64_t length);
  /// What `Source::files` gives.
  std::vector<SourceFile> take();

 private:
  std::deque<SourceFile> files_;
  std::map<std::string, size_t> index_;
  std::optional<std::string> folder_;
};

/// Without a byte-order mark, and without the white space at either end.
std::string_view as_text(std::string_view contents);

}  // namespace sluice
