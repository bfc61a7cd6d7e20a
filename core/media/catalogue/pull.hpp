#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/media/catalogue/catalogue.hpp"
#include "core/media/catalogue/pinned_file.hpp"

namespace sluice {

/// Told how far a download has come, about once a second while bytes arrive, and at 0 and 100.
using PullListener = std::function<void(int percent)>;

/// A folder of pulled models: the cache's, or one that will be a mirror. It gains a whole, checked model or
/// nothing. Any number of threads and processes may use one folder, each through a ModelStore of its own.
class ModelStore {
 public:
  /// The cache's. Fails if there is no cache folder.
  ModelStore();
  explicit ModelStore(std::string folder) : folder_(std::move(folder)) {}

  /// The model's file or folder, if it is there. Its contents are not checked.
  [[nodiscard]] std::optional<std::string> find(const CatalogueEntry& entry) const;

  /// These give the model's file or folder. If they download, they tell standard error and the listener, and
  /// obey `Cancellable`. `get` trusts what it finds; `pull` replaces files that are not what their pins say.
  std::string get(const CatalogueEntry& entry, const PullListener& listener = {});
  std::string pull(const CatalogueEntry& entry);

 private:
  class Meter;

  [[nodiscard]] std::string path_of(const CatalogueEntry& entry) const { return folder_ + "/" + entry.path; }
  [[nodiscard]] bool is_intact(const CatalogueEntry& entry) const;
  void fetch(const CatalogueEntry& entry, const std::function<bool()>& is_needed,
             const PullListener& listener);
  PinnedFile fetch_file(const CatalogueFile& file, Meter& meter);
  void install(const CatalogueEntry& entry, std::vector<PinnedFile> files) const;
  /// Brings the files whose text is in the catalogue up to date, and gives the model's path.
  [[nodiscard]] std::string complete(const CatalogueEntry& entry) const;

  std::string folder_;
  std::map<std::string, PinnedFile> archives_;  ///< by SHA-256, since the next model may be in one too
};

}  // namespace sluice
