#pragma once

#include <string>
#include <vector>

#include "core/base/descriptor.hpp"

// The files of a spool that is named PATH:
//
//   PATH                      the spool
//   PATH.extra-NAME           more records for the same broker: a second process's, or an earlier address's
//   PATH.damaged-TIME.unread  a damaged spool whose records have yet to be salvaged
//   PATH.damaged-TIME         the same afterwards, kept for the user
//
// Each may have SQLite's side files, and one that is in use has a `.reserve`.

namespace sluice::brokers {

constexpr std::string_view kExtraMark = ".extra-";
constexpr std::string_view kDamagedMark = ".damaged-";
constexpr std::string_view kUnreadMark = ".unread";

/// Whoever opens, renames or removes a spool holds this for its folder, so that two processes do not cross.
class FolderLock {
 public:
  /// Waits for its turn. Does nothing if the folder is missing.
  explicit FolderLock(const std::string& folder);

 private:
  Descriptor folder_;
};

/// It holds if the host changes its folder. Empty stays empty.
std::string absolute(const std::string& path, const char* relative_to = nullptr);
std::string folder_of(const std::string& path);

/// The names in a folder that start with `stem`, in order, without side files and damaged spools that have
/// been read.
std::vector<std::string> spool_names_in(const std::string& folder, std::string_view stem = {});

/// These take the side files too. The spool must be closed.
void move_spool(const std::string& from, const std::string& to);
void remove_spool(const std::string& path);

}  // namespace sluice::brokers
