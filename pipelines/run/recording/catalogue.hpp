#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace sluice::run {

/// Which recordings there are, and which one should go next. A path is FOLDER/NAME, with a folder for each
/// camera. It never touches the disk.
class Catalogue {
 public:
  struct Entry {
    std::string path;
    uint64_t size = 0;
    bool kept = false;
  };

  /// Adds a file that is being written, or changes its size.
  void resize(const std::string& path, uint64_t size);
  /// It is complete, and may be deleted after those of its camera that were closed before it.
  void close(const std::string& path, uint64_t size);
  /// Both take a path that `next_to_delete` or `older_than` gave.
  void erase(const std::string& path);
  void set_undeletable(const std::string& path);
  /// Undeletable files become the first of their cameras to go again.
  void retry_undeletable();
  /// A file that is kept is never offered for deletion. It must be listed.
  void set_kept(const std::string& path, bool kept);

  /// The file to delete so that `path` can grow by `growth` bytes; `path` is empty if room is wanted for
  /// something else. A camera that holds less than the average loses files only to its own new ones.
  [[nodiscard]] std::optional<std::string> next_to_delete(const std::string& path, uint64_t growth) const;

  /// The files that may be deleted, and whose names come before `time`.
  [[nodiscard]] std::vector<std::string> older_than(const std::string& time) const;

  [[nodiscard]] bool has(const std::string& path) const { return sizes_.contains(path); }
  [[nodiscard]] std::optional<Entry> find(const std::string& path) const;
  [[nodiscard]] bool is_kept(const std::string& path) const { return kept_.contains(path); }
  /// Those whose paths begin with `prefix` and come before `before`, if that is not empty. Each camera's come
  /// newest first.
  [[nodiscard]] std::vector<Entry> list(const std::string& prefix, const std::string& before, bool only_kept,
                                        size_t most) const;
  [[nodiscard]] size_t cameras() const { return cameras_.size(); }
  /// Of all files, and of those among them that are kept or could not be deleted.
  [[nodiscard]] uint64_t bytes() const { return bytes_; }
  [[nodiscard]] uint64_t undeletable_bytes() const { return undeletable_bytes_ + kept_bytes_; }
  [[nodiscard]] uint64_t kept_bytes() const { return kept_bytes_; }

 private:
  /// A camera's files, but for the kept and the undeletable.
  struct Holding {
    uint64_t bytes = 0;
    std::deque<std::string> closed;  ///< oldest first
  };

  void withdraw(const std::string& path);

  std::map<std::string, uint64_t> sizes_;
  std::map<std::string, Holding> cameras_;
  std::vector<std::string> undeletable_;
  std::set<std::string> growing_;
  std::set<std::string> kept_;
  uint64_t bytes_ = 0;
  uint64_t kept_bytes_ = 0;
  uint64_t undeletable_bytes_ = 0;
};

}  // namespace sluice::run
