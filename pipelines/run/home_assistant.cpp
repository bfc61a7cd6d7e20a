#include "pipelines/run/home_assistant.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/base/hash.hpp"
#include "core/base/parse.hpp"
#include "elements/publish/outputs.hpp"
#include "pipelines/run/disk.hpp"
#include "pipelines/run/log.hpp"

namespace sluice::run {
namespace {

using Json = nlohmann::json;
using Payloads = RetainedTopics::Payloads;

constexpr int kWidestSnapshot = 1280;
constexpr size_t kIdLength = 12;
constexpr uint64_t kLargestMemo = 64 << 20;

/// Discovery's topics take only letters, digits, _ and -, so no name ever stands in one.
std::string id_of(const std::string& text) { return digest(text).substr(0, kIdLength); }

/// What must outlive a run: the worker's id, by which Home Assistant knows its entities, on the first line;
/// and then the topics that the broker may hold.
class Memo {
 public:
  explicit Memo(std::string path) : path_(std::move(path)) {
    if (g_file_test(path_.c_str(), G_FILE_TEST_EXISTS) != FALSE)
      topics = split(read_file(path_, kLargestMemo), "\n");
    id = topics.empty() ? id_of(gst::take_string(g_uuid_string_random())) : topics.front();
    if (!topics.empty()) topics.erase(topics.begin());
    require(id.size() == kIdLength && std::ranges::all_of(id, [](char c) { return g_ascii_isxdigit(c); }),
            "{} is damaged: restore it, or delete it to announce the cameras as new devices", path_);
  }

  void write(const std::vector<std::string>& held) {
    topics = held;
    save();
  }

  void retry() {
    if (failed_) save();
  }

  std::string id;
  std::vector<std::string> topics;

 private:
  void save() {
    const std::string text = fmt::format("{}\n{}\n", id, joined(topics, "\n"));
    const std::optional<std::string> error = save_state(path_, text);
    if (error && !failed_)
      log(fmt::format("After a restart, Home Assistant may keep old entities: {}", *error));
    failed_ = error.has_value();
  }

  std::string path_;
  bool failed_ = false;
};

class Entities {
 public:
  explicit Entities(std::string worker) : worker_(std::move(worker)) {}

  [[nodiscard]] std::string availability() const {
    return fmt::format("sluice-status/{}/availability", worker_);
  }

  Payloads topics(const std::vector<CameraSummary>& cameras) {
    Payloads all;
    std::set<std::string> names;
    for (const CameraSummary& camera : cameras) {
      add_states(all, camera, known_[camera.name]);
      names.insert(camera.name);
    }
    std::erase_if(known_, [&](const auto& known) { return !names.contains(known.first); });
    return all;
  }

 private:
  /// What need not be made again.
  struct Known {
    Payloads configs;
    bool was_told = false;
    std::weak_ptr<const Picture> picture;
    std::shared_ptr<const std::string> jpeg = std::make_shared<const std::string>();
  };

  void add_states(Payloads& all, const CameraSummary& camera, Known& known) const {
    const std::string device = fmt::format("sluice_{}_{}", worker_, id_of(camera.name));
    const std::string root = fmt::format("sluice-status/{}/{}/", worker_, id_of(camera.name));
    // With `live`, the entity is unavailable while the camera is down.
    const auto add = [&](const char* component, const std::string& key, const std::string& name, bool live,
                         const std::function<Json()>& fields) {
      const std::string topic = fmt::format("homeassistant/{}/{}/{}/config", component, device, key);
      std::shared_ptr<const std::string>& config = known.configs[topic];
      if (!config) {
        Json json = fields();
        json.update({{"name", name},
                     {"unique_id", device + "_" + key},
                     {std::string_view(component) == "image" ? "image_topic" : "state_topic", root + key},
                     {"availability", {{{"topic", availability()}}}},
                     {"availability_mode", "all"},
                     {"device",
                      {{"identifiers", {device}},
                       {"name", camera.name},
                       {"manufacturer", "Sluice"},
                       {"model", "Camera"}}},
                     {"origin", {{"name", "Sluice"}}}});
        if (live)
          json["availability"].push_back(
              {{"topic", root + "up"}, {"payload_available", "ON"}, {"payload_not_available", "OFF"}});
        config = std::make_shared<const std::string>(json.dump());
      }
      all[topic] = config;
    };
    // An edit restarts the camera, which is no outage. And a total that fell and rose would be counted twice.
    const bool restarts =
        std::exchange(known.was_told, true) && (camera.state == "connecting" || camera.state == "ended");
    const auto tell = [&](const std::string& key, bool is_known, const std::string& state) {
      all[root + key] = std::make_shared<const std::string>(is_known ? state : "");
    };
    const auto add_switch = [&](const std::string& key, const std::string& name, const char* kind, bool on) {
      add("binary_sensor", key, name, key != "up", [&] { return Json{{"device_class", kind}}; });
      tell(key, !restarts, on ? "ON" : "OFF");
    };
    const auto add_number = [&](const std::string& key, const std::string& name, bool total, uint64_t value) {
      add("sensor", key, name, !total, [&] {
        return Json{{"state_class", total ? "total_increasing" : "measurement"}};
      });
      tell(key, total ? camera.knows_totals : !restarts, std::to_string(value));
    };

    uint64_t in_sight = 0;
    for (const auto& [label, count] : camera.objects) in_sight += static_cast<uint64_t>(count);
    add_switch("up", "Connection", "connectivity", camera.state == "up");
    add_switch("occupancy", "Occupancy", "occupancy", in_sight > 0);
    add_number("objects", "Objects", false, in_sight);
    for (const ZoneCount& zone : camera.zones) {
      const std::string key = id_of(zone.name);
      add_number(key + "_in", zone.name + " in", true, zone.in);
      add_number(key + "_out", zone.name + " out", true, zone.out);
      if (zone.line) continue;
      add_number(key + "_inside", zone.name + " inside", false, zone.inside);
      add_switch(key + "_occupancy", zone.name + " occupancy", "occupancy", zone.inside > 0);
    }
    add("image", "snapshot", "Last event", false, [] { return Json{{"content_type", "image/jpeg"}}; });
    if (camera.snapshot && known.picture.lock() != camera.snapshot) {
      known.picture = camera.snapshot;
      try {
        known.jpeg = std::make_shared<const std::string>(to_jpeg(*camera.snapshot, kWidestSnapshot));
      } catch (const Error& error) {
        log(fmt::format("{}: Home Assistant gets no snapshot: {}", camera.name, error.what()));
      }
    }
    all[root + "snapshot"] = known.jpeg;
  }

  std::string worker_;
  std::map<std::string, Known> known_;
};

}  // namespace

std::shared_ptr<void> announce_to_home_assistant(const ElementConfig& output, const std::string& state_dir,
                                                 std::function<std::vector<CameraSummary>()> cameras) {
  // One for each state folder, so that a broker's new address leaves the entities as they are.
  const auto memo = std::make_shared<Memo>(state_dir + "/home-assistant.txt");
  const auto entities = std::make_shared<Entities>(memo->id);
  return gst::retain_topics(
      output.properties,
      {.client_id = "sluice" + memo->id,
       .availability = entities->availability(),
       .wanted =
           [memo, entities, cameras = std::move(cameras)] {
             memo->retry();
             return entities->topics(cameras());
           },
       .earlier = memo->topics,
       .remember = [memo](const std::vector<std::string>& held) { memo->write(held); },
       .report = [](const std::string& text,
                    std::optional<Cause> /*trouble*/) { log("Home Assistant: " + text); }});
}

}  // namespace sluice::run
