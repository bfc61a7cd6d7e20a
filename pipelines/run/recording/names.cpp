#include "pipelines/run/recording/names.hpp"

#include <algorithm>

#include "core/base/hash.hpp"
#include "elements/base/handles.hpp"
#include "elements/base/login.hpp"

namespace sluice::run {

std::string file_name(const std::string& text) {
  constexpr size_t kLongest = 150;
  std::string name = gst::take_string(g_uri_escape_string(text.c_str(), nullptr, TRUE));
  if (name.starts_with('.')) name.replace(0, 1, "%2E");
  return name.size() <= kLongest ? name : digest(text);
}

std::string compact_time(std::string utc) {
  std::erase_if(utc, [](char letter) { return letter == '-' || letter == ':'; });
  return utc;
}

std::optional<RecordingName> RecordingName::parse(const std::string& path) {
  const size_t start = path.rfind('/') + 1;
  const std::string name = path.substr(start);
  const bool is_clip = name.ends_with(".mp4") || name.ends_with(".mkv");
  if (!(is_clip || name.ends_with(".jpg")) || g_pattern_match_simple("*T*Z-*-*", name.c_str()) == FALSE)
    return std::nullopt;
  const size_t time_end = name.find("Z-") + 1;
  const size_t type = name.find('-', time_end + 1) + 1;
  return RecordingName{path.substr(0, std::max<size_t>(start, 1) - 1), name.substr(0, time_end),
                       unescaped(name.substr(type, name.rfind('.') - type)), is_clip};
}

std::string recording_address(const std::string& path) {
  return path.empty()
             ? ""
             : "/api/v1/recordings/" + gst::take_string(g_uri_escape_string(path.c_str(), "/", FALSE));
}

}  // namespace sluice::run
