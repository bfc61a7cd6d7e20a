#include "pipelines/run/config.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace sluice::run {
namespace {

constexpr size_t kMaxName = 256;

}  // namespace

ElementConfig CameraConfig::recorded_source() const {
  ElementConfig recorded = source;
  recorded.properties["decode"] = "false";
  recorded.properties.erase("max-rate");
  return recorded;
}

std::vector<ElementConfig> CameraConfig::all_stages() const {
  std::vector<ElementConfig> all = stages;
  for (ElementConfig& stage : all) {
    if (stage.factory == "sluicedetect" && !ignore.empty()) stage.properties["ignore"] += ";" + ignore;
  }
  if (zones) all.push_back(*zones);
  return all;
}

void CameraConfig::check() const {
  const auto has = [&](const char* factory) {
    return std::ranges::count(stages, factory, &ElementConfig::factory) > 0;
  };
  require(!zones || has("sluicetrack"), Cause::bad_setting,
          R"(this camera's zones count tracks, so it needs a stage with element = "track")");
  require(ignore.empty() || has("sluicedetect"), Cause::bad_setting,
          R"(ignore is for a detector, so this camera needs a stage with element = "detect")");
  const auto is_stream = [](const ElementConfig& stream) {
    const std::string& uri = stream.properties.at("uri");
    return uri.starts_with("/dev/") || (uri.find("://") != std::string::npos && !uri.starts_with("file:"));
  };
  require(!detect_source || (is_stream(source) && is_stream(*detect_source)), Cause::bad_setting,
          "uri and detect-uri must both be live streams, since files are read at a pace of their own");
}

void check_camera_name(const std::string& name) {
  require(!trimmed(name).empty() && name.size() <= kMaxName && is_utf8(name) &&
              std::ranges::none_of(name, [](char letter) { return g_ascii_iscntrl(letter); }),
          Cause::bad_setting, "a name has 1 to {} bytes, and no control characters", kMaxName);
}

}  // namespace sluice::run
