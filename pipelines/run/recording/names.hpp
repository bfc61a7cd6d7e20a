#pragma once

#include <optional>
#include <string>

// A recording's path in the archive is CAMERA/TIME-NUMBER-TYPE.ENDING.

namespace sluice::run {

/// After a snapshot's name while it is being written.
inline constexpr const char* kPartial = ".part";
/// After a recording's name, that of an empty file which marks it to be kept.
inline constexpr const char* kKeepMark = ".keep";

/// Any text as one harmless part of a path. Different texts give different names.
std::string file_name(const std::string& text);
/// A time as records give it, as it stands in a name.
std::string compact_time(std::string utc);

/// What a path says.
struct RecordingName {
  std::string folder;
  std::string time;  ///< ISO 8601
  std::string type;
  bool is_clip = false;

  /// Empty if it is not named as a recording is.
  static std::optional<RecordingName> parse(const std::string& path);
};

/// Where the API serves a recording; empty for an empty path.
std::string recording_address(const std::string& path);

}  // namespace sluice::run
