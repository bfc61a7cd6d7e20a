#include "pipelines/run/site.hpp"

#include "core/base/file.hpp"
#include "pipelines/run/camera_settings.hpp"
#include "pipelines/run/disk.hpp"

namespace sluice::run {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;
constexpr uint64_t kMaxBytes = 32 << 20;

template <class List>
const typename List::value_type* named(const List& list, const std::string& name) {
  const auto found = std::ranges::find(list, name, &List::value_type::name);
  return found != list.end() ? &*found : nullptr;
}

/// As the file has it, or else with the file's stages and outputs and no address.
CameraConfig base_of(const Config& file, const std::string& name) {
  if (const CameraConfig* camera = named(file.cameras, name)) return *camera;
  CameraConfig camera = file.usual;
  camera.name = name;
  camera.source = {.factory = "sluicesrc", .properties = {{"stream", name}}};
  return camera;
}

std::vector<std::string> keys_of(const Json& settings) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : settings.items()) keys.push_back(key);
  return keys;
}

std::string origin_of(const std::string& camera) { return fmt::format("the camera '{}'", camera); }

}  // namespace

Site::Site(Fleet& fleet, const std::string& state_dir, bool sharded)
    : fleet_(&fleet), path_(state_dir + "/cameras.json"), sharded_(sharded) {}

Site::Changes Site::read_changes() const {
  if (sharded_ || g_file_test(path_.c_str(), G_FILE_TEST_EXISTS) == FALSE) return {};
  try {
    const Json stored = Json::parse(read_file(path_, kMaxBytes));
    require(stored.at("version") == kVersion, "{} is from a later release", path_);
    Changes changes;
    for (const Json& entry : stored.at("cameras")) {
      changes.push_back({entry.at("name"), entry.value("added", false), entry.value("removed", false),
                         entry.value("settings", Json::object_t())});
    }
    return changes;
  } catch (const Json::exception&) {  // whose text may quote a password
    fail(Cause::bad_setting, "{} is damaged: mend it, or delete it to lose what was changed through the API",
         path_);
  }
}

void Site::write_changes(const Changes& changes) const {
  Json stored{{"version", kVersion}, {"cameras", Json::array()}};
  for (const auto& [name, added, removed, settings] : changes)
    stored["cameras"].push_back(
        {{"name", name}, {"added", added}, {"removed", removed}, {"settings", settings}});
  const std::string text = stored.dump() + "\n";
  require(text.size() <= kMaxBytes, Cause::bad_setting, "the cameras' settings would take over {} bytes",
          kMaxBytes);
  if (const std::optional<std::string> error = save_state(path_, text))
    fail(Cause::cannot_write, "the change cannot be saved: {}", *error);
}

Config Site::combine(const Config& file, const Changes& changes) const {
  Config config = file;
  for (const Change& change : changes) {
    const auto old = std::ranges::find(config.cameras, change.name, &CameraConfig::name);
    const bool in_file = old != config.cameras.end();
    if (change.removed && in_file) config.cameras.erase(old);
    if (change.removed || !(in_file || change.added)) continue;
    CameraConfig camera = in_context(fmt::format("{}: {}", path_, origin_of(change.name)), [&] {
      check_camera_name(change.name);
      return with_changes(base_of(file, change.name), change.settings, origin_of(change.name));
    });
    (in_file ? *old : config.cameras.emplace_back()) = std::move(camera);
  }
  require(config.cameras.size() <= kMaxCameras, Cause::bad_setting, "there are over {} cameras", kMaxCameras);
  return config;
}

Config Site::combined(const Config& file) const { return combine(file, read_changes()); }

void Site::load(const Config& file) {
  const std::scoped_lock changing(changing_);
  auto next = std::make_shared<State>(State{file, read_changes()});
  next->combined = combine(file, next->changes);
  if (sharded_ && g_file_test(path_.c_str(), G_FILE_TEST_EXISTS) != FALSE)
    log(fmt::format("With --shard, the changes in {} are not used.", path_));
  for (const Change& change : next->changes) {
    if (named(file.cameras, change.name) == nullptr) {
      if (!change.added && !change.removed)
        log(fmt::format("{} is no longer in the file. Its {} from the API stay in {}, in case it returns.",
                        change.name, joined(keys_of(change.settings)), path_));
      continue;
    }
    log(change.removed ? fmt::format("{} is in the file, but was removed through the API.", change.name)
                       : fmt::format("{} has its {} from the API, and not from the file.", change.name,
                                     joined(keys_of(change.settings))));
  }
  fleet_->apply(next->combined, [&] {
    const std::scoped_lock lock(mutex_);
    state_ = next;
  });
}

void Site::commit(const State& before, const Change& change) {
  auto next = std::make_shared<State>(State{before.file, before.changes});
  const auto old = std::ranges::find(next->changes, change.name, &Change::name);
  (old != next->changes.end() ? *old : next->changes.emplace_back()) = change;
  std::erase(next->changes, Change{change.name});
  if (next->changes == before.changes) return;
  next->combined = combine(next->file, next->changes);
  bool is_valid = false;
  try {
    fleet_->apply(next->combined, [&] {
      is_valid = true;
      write_changes(next->changes);
      const std::scoped_lock lock(mutex_);
      state_ = next;
    });
  } catch (const Error& error) {
    throw Error(error.what(), is_valid ? error.cause() : Cause::bad_setting);
  }
}

std::shared_ptr<const Site::State> Site::state() const {
  const std::scoped_lock lock(mutex_);
  require(state_ != nullptr, Cause::cannot_read, "the site is starting");
  return state_;
}

Json Site::to_json(const State& state, const CameraConfig& camera) {
  const Change* change = named(state.changes, camera.name);
  const bool in_file = named(state.file.cameras, camera.name) != nullptr;
  Json json = shown_settings(camera);
  json["name"] = camera.name;
  json["origin"] = in_file ? "file" : "api";
  json["changed"] = keys_of(in_file && change != nullptr ? change->settings : Json::object());
  return json;
}

Json Site::list() const {
  const auto now = state();
  Json json{{"cameras", Json::array()}, {"removed", Json::array()}};
  for (const CameraConfig& camera : now->combined.cameras) json["cameras"].push_back(to_json(*now, camera));
  for (const Change& change : now->changes) {
    if (change.removed && named(now->file.cameras, change.name) != nullptr)
      json["removed"].push_back(change.name);
  }
  return json;
}

Json Site::camera(const std::string& name) const {
  const auto now = state();
  const CameraConfig* camera = named(now->combined.cameras, name);
  require(camera != nullptr, Cause::not_found, "there is no such camera");
  return to_json(*now, *camera);
}

bool Site::put(const std::string& name, const Json& body) {
  check_camera_name(name);
  require(name != "." && name != "..", Cause::bad_setting, "browsers cannot ask for a camera of that name");
  const std::scoped_lock changing(changing_);
  const auto before = state();
  const CameraConfig base = base_of(before->file, name);
  const CameraConfig* now = named(before->combined.cameras, name);
  const Change* earlier = now != nullptr ? named(before->changes, name) : nullptr;
  Change change{name, named(before->file.cameras, name) == nullptr};
  change.settings = changes_in(body, base, now != nullptr ? *now : base,
                               earlier != nullptr ? earlier->settings : Json::object());
  std::ignore =
      with_changes(base, change.settings, origin_of(name));  // for a message without the store's name
  commit(*before, change);
  return now == nullptr;
}

void Site::remove(const std::string& name) {
  const std::scoped_lock changing(changing_);
  const auto before = state();
  require(named(before->combined.cameras, name) != nullptr, Cause::not_found, "there is no such camera");
  commit(*before, {.name = name, .removed = named(before->file.cameras, name) != nullptr});
}

void Site::reset(const std::string& name) {
  const std::scoped_lock changing(changing_);
  const auto before = state();
  const Change* change = named(before->changes, name);
  require(named(before->file.cameras, name) != nullptr || (change != nullptr && !change->added),
          Cause::not_found, "the site file has no such camera");
  commit(*before, {name});
}

}  // namespace sluice::run
