#include "pipelines/run/recording/recorder.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "pipelines/run/recording/names.hpp"

namespace sluice::run {
namespace {

using Kind = ClipSource::Kind;

constexpr int kWidestSnapshot = 16'384;

}  // namespace

Recorder::Recorder(const std::string& camera, Archive& archive, bool altered)
    : camera_(camera),
      archive_(&archive),
      analysed_(camera, archive, altered ? Kind::frames_only : Kind::either,
                std::bind_front(&Recorder::next_path, this, "mp4")),
      recorded_(camera, archive, Kind::packets_only, std::bind_front(&Recorder::next_path, this, "mp4")),
      sound_source_(camera) {}

void Recorder::configure(const Recording& settings) {
  {
    const std::scoped_lock lock(mutex_);
    settings_ = settings;
  }
  analysed_.configure(settings);
  recorded_.configure(settings);
}

void Recorder::add_sound(GstSample* packet) {
  const std::scoped_lock lock(sound_mutex_);
  for (const SoundPacket& sound : sound_source_.add(packet)) {
    analysed_.add_sound(sound);
    recorded_.add_sound(sound);
  }
}

bool Recorder::records(const std::string& type) const {
  return settings_.events.empty() || std::ranges::count(settings_.events, type) > 0;
}

bool Recorder::takes_snapshots_of(const std::string& type) {
  const std::scoped_lock lock(mutex_);
  return settings_.snapshots && records(type);
}

std::string Recorder::save_snapshot(const std::string& type, const std::string& utc, const Picture& picture) {
  std::string path = next_path("jpg", utc, type);
  archive_->save(
      path, gst_buffer_get_size(picture.frame.get()),
      [kept = std::make_shared<Picture>(on_host(picture))] { return to_jpeg(*kept, kWidestSnapshot); });
  return path;
}

Recorder::Paths Recorder::record(const Event& event, const std::shared_ptr<const Picture>& picture) {
  const std::scoped_lock lock(mutex_);
  if (!records(event.type)) return {};
  const bool pictured = settings_.snapshots && picture;
  if (pictured && last_picture_.lock() != picture) {
    last_picture_ = picture;
    last_snapshot_ = save_snapshot(event.type, event.utc, *picture);
  }
  const std::string snapshot = pictured ? last_snapshot_ : "";
  if (!settings_.clips) return {{}, snapshot};
  if (recorded_.has_seen(event)) return {recorded_.record(event), snapshot};
  const std::string obstacle = analysed_.obstacle();
  if (obstacle.empty()) return {analysed_.record(event), snapshot};
  if (picture) archive_->abandon(*Archive::create(next_path("mp4", event.utc, event.type)), obstacle);
  return {{}, snapshot};
}

std::string Recorder::next_path(const char* ending, const std::string& utc, const std::string& type) {
  return fmt::format("{}/{}-{}-{}.{}", file_name(camera_), compact_time(utc), ++serial_, file_name(type),
                     ending);
}

void Recorder::finish() {
  analysed_.finish();
  recorded_.finish();
  const std::scoped_lock lock(sound_mutex_);
  sound_source_.reset();
}

}  // namespace sluice::run
