#include "pipelines/run/recording/old_events.hpp"

#include <tuple>

#include "elements/base/handles.hpp"
#include "elements/base/login.hpp"
#include "pipelines/run/recording/names.hpp"

namespace sluice::run {

std::vector<StoredEvent> events_in(const std::vector<Catalogue::Entry>& recordings,
                                   const std::vector<std::string>& cameras) {
  std::map<std::string, std::string> camera_of;
  for (const std::string& camera : cameras) camera_of[file_name(camera)] = camera;
  const Calendar utc("UTC");
  // A snapshot and a clip of one event have the same time and type.
  std::multimap<std::tuple<Milliseconds, std::string, std::string>, StoredEvent> found;
  for (const Catalogue::Entry& file : recordings) {
    const std::optional<RecordingName> name = RecordingName::parse(file.path);
    const std::optional<Milliseconds> time = name ? utc.parse(name->time) : std::nullopt;
    if (!name || !time) continue;
    const EventKind kind{
        camera_of.try_emplace(name->folder, gst::valid_utf8(unescaped(name->folder))).first->second,
        gst::valid_utf8(name->type)};
    const auto slot = name->is_clip ? &StoredEvent::clip : &StoredEvent::snapshot;
    const std::tuple key(*time, kind.camera, kind.type);
    auto [event, end] = found.equal_range(key);
    while (event != end && !(event->second.*slot).empty()) ++event;
    if (event == end) event = found.emplace(key, StoredEvent{{*time}, kind});
    event->second.*slot = file.path;
  }
  std::vector<StoredEvent> events;
  for (auto& [key, event] : found) events.push_back(std::move(event));
  return events;
}

}  // namespace sluice::run
