#include "pipelines/run/camera_settings.hpp"

#include "core/base/parse.hpp"
#include "elements/base/login.hpp"
#include "pipelines/run/elements.hpp"
#include "pipelines/run/secrets.hpp"
#include "pipelines/run/zone_stage.hpp"

namespace sluice::run {
namespace {

using Json = nlohmann::json;

constexpr size_t kLongestAddress = 4096;
constexpr double kMostRate = 1000;
/// Others read files and devices, or open ports.
constexpr std::array<std::string_view, 9> kSchemes{"rtsp", "rtsps", "rtspt", "rtspu", "rtspsu",
                                                   "http", "https", "rtmp",  "rtmps"};

const Json& usual_settings() {
  static const Json usual{{"uri", nullptr},         {"detect-uri", nullptr},  {"max-rate", 0},
                          {"tls-verify", true},     {"zones", Json::array()}, {"lines", Json::array()},
                          {"ignore", Json::array()}};
  return usual;
}

template <class... Args>
void expect(bool condition, fmt::format_string<const Args&...> format, const Args&... arguments) {
  require(condition, Cause::bad_setting, format, arguments...);
}

std::string address_in(const Json& value, const char* key) {
  expect(value.is_string(), "{} must be a text", key);
  std::string uri(trimmed(value.get_ref<const std::string&>()));
  expect(std::ranges::count(kSchemes, scheme_of(uri)) > 0,
         "{} must begin with rtsp://, rtsps://, http://, https:// or rtmp://; only the site file can name "
         "files and devices",
         key);
  expect(uri.size() <= kLongestAddress &&
             std::ranges::none_of(uri, [](char letter) { return g_ascii_iscntrl(letter); }),
         "{} has up to {} bytes, and no control characters", key, kLongestAddress);
  expect(uri.find("${") == std::string::npos,
         "{} cannot name a variable or a file: write a password's ${{ as %24%7B", key);
  expect(uri.find("***") == std::string::npos, "{} has a part that was hidden: give the whole address", key);
  return uri;
}

/// The file's password and certificates were for another address, and must not go to this one.
ElementConfig at_address(ElementConfig source, const Json& uri, const char* key, const std::string& origin) {
  for (const char* own : {"password-file", "ca-file", "live", "width", "height", "framerate"})
    source.properties.erase(own);
  source.properties["uri"] = address_in(uri, key);
  source.place = {fmt::format("{}: {}", origin, key)};
  return source;
}

/// `into` is a table or an array, and `key` is for the first.
void add_to(toml::node& into, const std::string& key, const Json& value) {
  const auto add = [&](auto&& item) -> toml::node& {
    if (into.is_table()) return into.as_table()->insert_or_assign(key, item).first->second;
    into.as_array()->push_back(item);
    return into.as_array()->back();
  };
  if (value.is_structured()) {
    toml::node& inner = value.is_object() ? add(toml::table()) : add(toml::array());
    for (const auto& [name, item] : value.items()) add_to(inner, name, item);
  } else if (value.is_string()) {
    expect(value.get_ref<const std::string&>().find('\0') == std::string::npos,
           "a text holds a null character");
    add(value.get<std::string>());
  } else if (value.is_number()) {
    value.is_number_integer() ? add(value.get<int64_t>()) : add(value.get<double>());
  } else {
    fail(Cause::bad_setting, "a zone or line has no use for {}", value.dump());
  }
}

Json zones_of(const CameraConfig& camera, const char* kind) {
  if (!camera.zones) return Json::array();
  const toml::table zones = parse_toml(camera.zones->properties.at("zones"), "zones");
  return Json::parse(json_text(zones)).value(kind, Json::array());
}

std::optional<ElementConfig> stage_of(const Json& zones, const Json& lines, const std::string& origin) {
  toml::table tables;
  for (const auto& [kind, list] : {std::pair{"zone", &zones}, {"line", &lines}}) {
    expect(list->is_array() && std::ranges::all_of(*list, &Json::is_object), "{}s must be a list of objects",
           kind);
    if (!list->empty()) add_to(tables, kind, *list);
  }
  if (tables.empty()) return std::nullopt;
  try {
    return zone_stage(tables, "", origin);
  } catch (const Error& error) {
    const std::string_view text = error.what();  // it begins with a line, which JSON's tables do not have
    fail(Cause::bad_setting, "{}", text.substr(text.starts_with(":0: ") ? 4 : 0));
  }
}

std::string polygons_in(const Json& list) {
  const auto is_point = [](const Json& point) {
    return point.is_array() && point.size() == 2 && std::ranges::all_of(point, &Json::is_number);
  };
  const auto is_polygon = [&](const Json& item) {
    return item.is_array() && item.size() >= 3 && std::ranges::all_of(item, is_point);
  };
  expect(list.is_array() && std::ranges::all_of(list, is_polygon),
         "ignore must be a list of polygons, such as [[[0, 0], [0.5, 0], [0.5, 0.25]]]");
  return list.empty() ? "" : list.dump();
}

}  // namespace

Json shown_settings(const CameraConfig& camera) {
  const auto shown = [](const ElementConfig& source) {
    return without_secrets(shown_form(source.properties.at("uri")));
  };
  const library::ElementPtr source = gst::adopt(make_element(camera.source));
  double max_rate = 0;
  gboolean verifies = TRUE;
  g_object_get(source.get(), "max-rate", &max_rate, "tls-verify", &verifies, nullptr);
  return {{"uri", camera.source.properties.contains("uri") ? Json(shown(camera.source)) : Json()},
          {"detect-uri", camera.detect_source ? Json(shown(*camera.detect_source)) : Json()},
          {"max-rate", max_rate},
          {"tls-verify", verifies != FALSE},
          {"zones", zones_of(camera, "zone")},
          {"lines", zones_of(camera, "line")},
          {"ignore", camera.ignore.empty() ? Json::array() : Json::parse(camera.ignore)}};
}

Json changes_in(const Json& body, const CameraConfig& base, const CameraConfig& now, const Json& earlier) {
  expect(body.is_object(), "a camera is a JSON object");
  for (const auto& [key, value] : body.items()) {
    expect(usual_settings().contains(key) || key == "name" || key == "origin" || key == "changed",
           "'{}' is unknown; a camera has uri, detect-uri, max-rate, tls-verify, zones, lines and ignore",
           key);
  }
  expect(body.value("name", Json(base.name)) == base.name,
         "a camera cannot be renamed: add it anew, and remove the old one");
  const Json in_file = shown_settings(base);
  const Json shown = shown_settings(now);
  Json changes = Json::object();
  for (const auto& [key, usual] : usual_settings().items()) {
    const Json value = body.value(key, key == "uri" ? shown[key] : usual);
    if (key.ends_with("uri") && value == shown[key]) {
      if (earlier.contains(key)) changes[key] = earlier[key];
    } else if (value != in_file[key]) {
      changes[key] = value;
    }
  }
  return changes;
}

CameraConfig with_changes(CameraConfig camera, const Json& changes, const std::string& origin) {
  if (changes.contains("uri")) camera.source = at_address(camera.source, changes["uri"], "uri", origin);
  expect(camera.source.properties.contains("uri"), "a new camera needs a uri");
  if (changes.contains("detect-uri")) {
    camera.detect_source.reset();
    if (!changes["detect-uri"].is_null())
      camera.detect_source = at_address(camera.source, changes["detect-uri"], "detect-uri", origin);
  }
  const Json rate = changes.value("max-rate", Json(0));
  expect(rate.is_number() && rate >= 0 && rate <= kMostRate, "max-rate must be a number from 0 to {}",
         kMostRate);
  expect(changes.value("tls-verify", Json(true)).is_boolean(), "tls-verify must be true or false");
  for (const char* key : {"max-rate", "tls-verify"}) {
    if (!changes.contains(key)) continue;
    camera.source.properties[key] = changes[key].dump();
    if (camera.detect_source) camera.detect_source->properties[key] = changes[key].dump();
  }
  if (changes.contains("zones") || changes.contains("lines")) {
    camera.zones = stage_of(changes.value("zones", zones_of(camera, "zone")),
                            changes.value("lines", zones_of(camera, "line")), origin);
  }
  if (changes.contains("ignore")) camera.ignore = polygons_in(changes["ignore"]);
  camera.check();
  return camera;
}

}  // namespace sluice::run
