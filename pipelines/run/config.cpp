#include "pipelines/run/config.hpp"

#include <set>

#include "core/base/file.hpp"
#include "core/base/parse.hpp"
#include "elements/base/login.hpp"
#include "elements/publish/outputs.hpp"
#include "pipelines/run/elements.hpp"
#include "pipelines/run/file_versions.hpp"
#include "pipelines/run/table_reader.hpp"
#include "pipelines/run/web/http_server.hpp"
#include "pipelines/run/zone_stage.hpp"

namespace sluice::run {
namespace {

constexpr uint64_t kMaxBytes = 32 << 20;
constexpr size_t kMaxElements = 32;
constexpr double kFewestDays = 0.0001;
constexpr double kMostDays = 36'500;

class Reader : TableReader {
 public:
  explicit Reader(const Arguments& arguments) : TableReader(arguments.config), arguments_(&arguments) {}

  Config read(toml::table& file) {
    const toml::node* version = file.get("version");
    require(version != nullptr, "{}:1: the file must begin with version = 1", arguments_->config);
    if (version->is_string()) refuse(*version, "write version = 1, without quotes");
    if (version->value_exact<int64_t>() != 1) refuse(*version, "this release reads only version = 1");
    allow(file, "the file",
          {"version", "listen", "token", "cert-file", "key-file", "restream", "state-dir", "time-zone",
           "watchdog", "stage", "output", "recording", "history", "camera"});
    read_server(file);
    read_history(file);
    if (toml::node* recording = file.get("recording")) read_recording(*recording);
    config_.usual = {.stages = stages(file, "stage"), .outputs = outputs(file, "output")};
    for (toml::table* table : tables(file, "camera", kMaxCameras)) add_camera(*table, config_.usual);
    require(!config_.cameras.empty() || (!config_.token.empty() && arguments_->shard.empty()),
            "{}:1: there is no [[camera]], and no token with which to add one on the page",
            arguments_->config);
    if (const toml::node* events = file["recording"]["events"].node()) check_events(*events);
    return std::move(config_);
  }

 private:
  void read_server(toml::table& file) {
    const toml::node* listen = file.get("listen");
    if (listen != nullptr) {
      const std::string address = text(*listen, "listen", TextKind::open);
      config_.listen = in_context(place(*listen), [&] { return Endpoint::parse(address); });
    }
    if (!arguments_->listen.empty()) config_.listen = Endpoint::parse(arguments_->listen);
    if (const toml::node* token = file.get("token")) {
      config_.token = trimmed(text(*token, "token", TextKind::secret));
      if (config_.token.empty()) refuse(*token, "the token is empty");
    } else if (const char* variable = g_getenv("SLUICE_TOKEN")) {
      config_.token = trimmed(variable);
    }
    require(config_.listen.is_loopback() || !config_.token.empty(),
            "{}: {} is not a loopback address, so it needs a token: set SLUICE_TOKEN, or token in the file",
            arguments_->listen.empty() && listen != nullptr ? place(*listen) : "--listen",
            config_.listen.text());
    if (const toml::node* restream = file.get("restream")) {
      const std::string address = text(*restream, "restream", TextKind::open);
      config_.restream = in_context(place(*restream), [&] { return Endpoint::parse(address); });
      if (config_.restream->port != 0 && config_.restream->port == config_.listen.port)
        refuse(*restream, "restream needs another port than listen");
      if (!config_.restream->is_loopback() && config_.token.empty())
        refuse(*restream, "restream is not on a loopback address, so it needs a token");
    }
    const toml::node* certificate = find(file, "cert-file");
    const toml::node* key = find(file, "key-file");
    if (key != nullptr && certificate == nullptr) refuse(*key, "key-file needs a cert-file");
    if (certificate != nullptr) {
      config_.cert_file = text(*certificate, "cert-file", TextKind::open);
      config_.key_file = key != nullptr ? text(*key, "key-file", TextKind::open) : config_.cert_file;
      in_context(place(*certificate), [&] { return read_certificate(config_.cert_file, config_.key_file); });
    }
    const toml::node* folder = find(file, "state-dir");
    config_.state_dir = folder != nullptr ? text(*folder, "state-dir", TextKind::open) : "sluice-state";
    if (folder != nullptr && config_.state_dir.empty()) refuse(*folder, "state-dir is empty");
    if (!arguments_->state_dir.empty()) config_.state_dir = arguments_->state_dir;
    config_.watchdog = number(file, "watchdog", 1, 86'400, config_.watchdog);
  }

  void read_history(toml::table& file) {
    HistorySettings& history = config_.history;
    if (const toml::node* zone = find(file, "time-zone")) {
      const std::string name = text(*zone, "time-zone", TextKind::open);
      history.calendar = in_context(place(*zone), [&] { return Calendar(name); });
    }
    toml::node* node = file.get("history");
    if (node == nullptr) return;
    if (!node->is_table()) refuse(*node, "write [history], with single brackets");
    toml::table& table = *node->as_table();
    allow(table, "[history]", {"days", "quota-mb"});
    history.days = number(table, "days", kFewestDays, kMostDays, 0);
    history.quota = static_cast<uint64_t>(
        number(table, "quota-mb", 1, 1e9, static_cast<double>(history.quota) / 1e6) * 1e6);
  }

  void read_recording(toml::node& node) {
    if (!node.is_table()) refuse(node, "write [recording], with single brackets");
    toml::table& table = *node.as_table();
    allow(table, "[recording]",
          {"events", "snapshots", "clips", "sound", "before", "after", "days", "quota-mb"});
    Recording& recording = config_.recording;
    recording.snapshots = is_on(table, "snapshots");
    recording.clips = is_on(table, "clips");
    if (table.contains("sound")) recording.sound = is_on(table, "sound");
    recording.days = number(table, "days", kFewestDays, kMostDays, 0);
    recording.before = number(table, "before", 0, 120, recording.before);
    recording.after = number(table, "after", 0, 3600, recording.after);
    recording.quota = static_cast<uint64_t>(number(table, "quota-mb", 0.01, 1e9, 1000) * 1e6);
    const toml::node* events = table.get("events");
    if (events == nullptr) return;
    if (!events->is_array() || events->as_array()->empty())
      refuse(*events, R"(events must be a list of types, such as ["zone-enter", "line-cross"])");
    for (const toml::node& event : *events->as_array())
      recording.events.push_back(literal(event, "an event"));
  }

  /// A misspelt type would record nothing, and nobody would know. Audio events are named by their models.
  void check_events(const toml::node& node) const {
    const auto hears = [](const CameraConfig& camera) {
      return std::ranges::any_of(camera.stages, &ElementConfig::audio);
    };
    if (hears(config_.usual) || std::ranges::any_of(config_.cameras, hears)) return;
    const Keys known{"zone-enter", "zone-dwell", "zone-leave", "zone-crowded", "line-cross"};
    for (const std::string& type : config_.recording.events) {
      if (std::ranges::count(known, type) == 0 && type != kTrackSummary)
        refuse(node, fmt::format("no stage gives '{}' events; zones give {}", type, joined(known)));
    }
  }

  ElementConfig stage(toml::table& table) {
    const toml::node* kind = table.get("element");
    if (kind == nullptr) refuse(table, R"(a stage needs an element, such as element = "detect")");
    const std::string name = literal(*kind, "element");
    const std::string ours = "sluice" + gst::take_string(g_ascii_strdown(name.c_str(), -1));
    const std::string factory = sample_of(ours) != nullptr ? ours : name;
    GstElement* sample = sample_of(factory);
    if (sample == nullptr) {
      refuse(
          *kind,
          fmt::format("there is no element '{}': `gst-inspect-1.0 sluice` lists detect, track and the others",
                      name));
    }
    const bool video = takes(sample, "video/x-raw");
    if ((!video && !takes(sample, "audio/x-raw")) || sample->numsrcpads != 1)
      refuse(*kind, fmt::format("{} is not a filter of video or audio", factory));
    ElementConfig config = element(table, factory, factory, {"element"});
    config.audio = !video || infers_on_audio(config);
    config.file_versions = file_versions(config);
    if (factory.starts_with("sluice")) add_class_uses(table, config);
    if (factory == "sluicepublish") add_output_defaults(table, config);
    return config;
  }

  void add_class_uses(toml::table& table, ElementConfig& stage) const {
    for (const auto& [key, value] : stage.properties) {
      const std::string where = place(*find(table, key));
      if (key == "object-class" || key == "blur" || key == "keep")
        stage.class_uses.push_back({key, split(value, ","), {where}});
      for (const Zone& zone : in_context(where, std::bind_front(zones_named_by, stage.factory, key, value)))
        stage.class_uses.push_back(
            classes_of(zone, key == "config" ? fmt::format("{}: {}", where, value) : where));
    }
  }

  std::vector<ElementConfig> stages(toml::table& parent, const std::string& header) {
    std::vector<ElementConfig> list;
    for (toml::table* table : tables(parent, header, kMaxElements)) list.push_back(stage(*table));
    return list;
  }

  std::vector<ElementConfig> outputs(toml::table& parent, const std::string& header) {
    std::vector<ElementConfig> list;
    for (toml::table* table : tables(parent, header, kMaxElements)) {
      ElementConfig& output =
          list.emplace_back(element(*table, "sluicepublish", "an output", {"home-assistant"}));
      if (!output.properties.contains("uri")) refuse(*table, "an output needs a uri");
      add_output_defaults(*table, output);
      const toml::node* announces = find(*table, "home-assistant");
      if (announces == nullptr) continue;
      if (!announces->is_boolean()) refuse(*announces, "home-assistant must be true or false");
      output.home_assistant = announces->as_boolean()->get();
      if (output.home_assistant && !scheme_of(output.properties["uri"]).starts_with("mqtt"))
        refuse(*announces, "home-assistant is for an mqtt:// or mqtts:// output");
      if (!output.home_assistant) continue;
      if (!config_.home_assistant) config_.home_assistant = output;
      if (config_.home_assistant->properties["uri"] != output.properties["uri"])
        refuse(*announces, "only one uri can be Home Assistant's");
    }
    return list;
  }

  void add_output_defaults(const toml::table& table, ElementConfig& output) {
    // A restart must not erase records, and a reader that leaves must not stop the cameras.
    output.properties.emplace("append", "true");
    output.properties.emplace("ignore-broken-pipe", "true");
    const std::string& uri = output.properties.emplace("uri", "-").first->second;
    if (!gst::names_broker(uri)) return;
    if (scheme_of(uri).starts_with("http")) output.properties.emplace("events-only", "true");
    output.properties.emplace("spool", gst::spool_path(config_.spool_dir(), uri));
    claim_spool(table, output);
  }

  /// A spool serves one connection, which only outputs with the same settings share.
  void claim_spool(const toml::table& table, ElementConfig output) {
    for (const char* own : {"stream", "events-only", "omit", "drain-timeout"}) output.properties.erase(own);
    const std::string& spool = output.properties["spool"];
    const ElementConfig& first = spools_.emplace(spool, output).first->second;
    if (!spool.empty() && first.properties != output.properties) {
      refuse(table, fmt::format("this output would share a spool with that at {}, whose settings differ: "
                                R"(give it one of its own, such as spool = "second.db")",
                                first.place.text));
    }
  }

  void add_zones(toml::table& table, CameraConfig& camera) const {
    toml::table zones;
    for (const char* key : {"zone", "line"}) {
      // Only a move keeps the line numbers.
      if (!tables(table, fmt::format("camera.{}", key), SIZE_MAX).empty())
        zones.insert(key, std::move(*table.get_as<toml::array>(key)));
    }
    if (!zones.empty()) camera.zones = zone_stage(zones, arguments_->config, place(table));
  }

  [[nodiscard]] std::string polygons(const toml::node& node) const {
    const auto is_point = [](const toml::node& point) {
      return point.is_array() && point.as_array()->size() == 2 &&
             std::ranges::all_of(*point.as_array(), &toml::node::is_number);
    };
    const auto is_polygon = [&](const toml::node& item) {
      return item.is_array() && std::ranges::all_of(*item.as_array(), is_point);
    };
    if (!node.is_array() || !std::ranges::all_of(*node.as_array(), is_polygon))
      refuse(node, "ignore must be a list of polygons, such as [[[0, 0], [90, 0], [90, 40]]]");
    return node.as_array()->empty() ? "" : json_text(node);
  }

  void add_camera(toml::table& table, CameraConfig camera) {
    camera.source = element(table, "sluicesrc", "a camera",
                            {"name", "detect-uri", "ignore", "stage", "output", "zone", "line"});
    const toml::node* name = table.get("name");
    if (name == nullptr || !table.contains("uri")) refuse(table, "a camera needs a name and a uri");
    camera.name = literal(*name, "name");
    in_context(place(*name), [&] { check_camera_name(camera.name); });
    if (!names_.insert(camera.name).second) refuse(*name, fmt::format("the name '{}' is taken", camera.name));
    camera.source.properties["stream"] = camera.name;
    camera.source.place = {place(*table.get("uri"))};
    if (const toml::node* detect = find(table, "detect-uri")) {
      camera.detect_source = camera.source;
      camera.detect_source->properties["uri"] = text(*detect, "detect-uri", TextKind::address);
      camera.detect_source->place = {place(*detect)};
    }
    if (const toml::node* ignore = table.get("ignore")) camera.ignore = polygons(*ignore);
    if (table.contains("stage")) camera.stages = stages(table, "camera.stage");
    if (table.contains("output")) camera.outputs = outputs(table, "camera.output");
    add_zones(table, camera);
    in_context(place(table), [&] { camera.check(); });
    config_.cameras.push_back(std::move(camera));
  }

  const Arguments* arguments_;
  Config config_;
  std::set<std::string> names_;
  std::map<std::string, ElementConfig> spools_;  // with the first output that uses each
};

}  // namespace

Config read_config(const std::string& path, const Arguments& arguments) {
  toml::table file = parse_toml(read_file(path, kMaxBytes), arguments.config);
  return Reader(arguments).read(file);
}

}  // namespace sluice::run
