#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/base/file.hpp"
#include "core/compiler/quantise/calibration.hpp"
#include "core/import/source.hpp"
#include "core/program/options.hpp"

namespace sluice {

/// What a `.slb` file holds beside its source and its program. All is empty for any other file.
struct SavedSettings {
  std::vector<Shape> shapes;
  Calibration calibration;
  Scaling scaling;
  std::string key;  ///< of the program
};

/// A model on disk, with the weight files that it names. Thread-safe.
///
/// A small model is read at once. A large one is only hashed, if the cache has the facts about it, and is
/// read when something must be compiled. Its files are kept open for that, so deleting them or renaming
/// others over them does no harm. One that has been overwritten in place gives an error.
class ModelFile {
 public:
  struct Contents {
    std::unique_ptr<const Source> source;
    std::string program;  ///< a `.slb` file's blob
  };

  /// Errors name the file.
  explicit ModelFile(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Of the source model and its weights.
  [[nodiscard]] const std::string& source_digest() const { return facts_.source_digest; }
  [[nodiscard]] const Signature& signature() const { return facts_.signature; }
  [[nodiscard]] const SavedSettings& saved() const { return facts_.saved; }

  /// Reads and parses the files, unless they are in memory.
  [[nodiscard]] std::shared_ptr<const Contents> contents() const;
  /// Frees the contents of a large model, until they are needed again.
  void release() const;

  /// A fact that `remember` put in the cache, in any process. Nothing is kept of a small model.
  [[nodiscard]] std::optional<std::string> recall(const std::string& key) const;
  void remember(const std::string& key, std::string_view bytes) const;

  /// Fails unless `write_saved` can take that name.
  static void check_saved_name(const std::string& path);
  /// Writes a `.slb` file of this model's source.
  void write_saved(const std::string& path, const SavedSettings& settings, std::string_view program) const;

 private:
  struct FileDigest {
    std::string name;  ///< relative to the model's folder
    std::string digest;
  };

  struct Facts {
    std::vector<FileDigest> files;
    std::string source_digest;
    Signature signature;
    SavedSettings saved;
  };

  /// Whether the cache has facts under `key`, and they are of the files as they are now.
  bool open_unchanged(const std::string& key);
  /// Gives the size of the files.
  uint64_t read_afresh();
  void open_files();

  std::string path_;
  Facts facts_;
  std::vector<InputFile> files_;  // empty for a small model
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Contents> contents_;
};

}  // namespace sluice
