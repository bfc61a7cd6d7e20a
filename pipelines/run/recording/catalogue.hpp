#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sluice::run {

/// Which recordings there are, and which one should go next. A path is FOLDER/NAME, with a folder for each
/// camera. It never touches the disk.
class Catalogue {
 public:
  /// Adds a file that is being written, or changes its size.
  void resize(const std::string& path, uint64_t size);
  /// It is complete, and may be deleted after those of its camera that were closed before it.
  void close(const std::string& path, uint64_t size);
  /// Both take a path that `next_to_delete` gave.
  void erase(const std::string& path);
  void set_undeletable(const std::string& path);
  /// Undeletable files become the first of their cameras to go again.
  void retry_undeletable();

  /// The file to delete so that `path` can grow by `growth` bytes; `path` is empty if room is wanted for
  /// something else. A camera that holds less than the average loses files only to its own new ones.
  [[nodiscard]] std::optional<std::string> next_to_delete(const std::string& path, uint64_t growth) const;

  [[nodiscard]] bool has(const std::string& path) const { return sizes_.contains(path); }
  /// Newest first.
  [[nodiscard]] std::vector<std::string> latest(const std::string& folder, size_t most) const;
  [[nodiscard]] size_t cameras() const { return cameras_.size(); }
  /// Of all files, and of those among them that could not be deleted.
  [[nodiscard]] uint64_t bytes() const { return bytes_; }
  [[nodiscard]] uint64_t undeletable_bytes() const { return undeletable_bytes_; }

 private:
  /// A camera's files, but for the undeletable.
  struct Holding {
    uint64_t bytes = 0;
    std::deque<std::string> closed;  ///< oldest first
  };

  void take_oldest(const std::string& path);

  std::map<std::string, uint64_t> sizes_;
  std::map<std::string, Holding> cameras_;
  std::vector<std::string> undeletable_;
  uint64_t bytes_ = 0;
  uint64_t undeletable_bytes_ = 0;
};

}  // namespace sluice::run
