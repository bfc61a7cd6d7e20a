#pragma once

#include <deque>
#include <limits>

#include "pipelines/run/config.hpp"
#include "pipelines/run/recording/clip_writer.hpp"

namespace sluice::run {

/// Makes the clips of one stream. It keeps the last seconds of encoded video and sound, so that a clip can
/// start before its event. Thread-safe, and it never waits for the disk.
class ClipRecorder {
 public:
  struct Event {
    std::string type;
    std::string utc;           ///< when it happened, as records give times
    GstClockTime arrival = 0;  ///< of the frame or the sound that reports it
    double ago = 0;            ///< seconds from when it happened to that
    double length = 0;         ///< seconds that it lasted
  };

  /// Where an event is to be seen.
  struct Showing {
    std::string clip;   ///< a path in the archive, where the file will appear; empty if there is none
    double offset = 0;  ///< seconds into it
  };

  /// Gives a new clip's path, from its time and its type of event.
  using Namer = std::function<std::string(const std::string& utc, const std::string& type)>;

  ClipRecorder(const std::string& camera, Archive& archive, ClipSource::Kind kind, Namer namer);

  void configure(const Recording& settings);
  /// Takes what sluicesrc's `packet` signal gives.
  void add_packet(GstSample* packet, bool live);
  /// Takes every frame that leaves the last stage, before its events.
  void add_frame(const Picture& picture, GstClockTime arrival, bool live);
  void add_sound(const SoundPacket& sound);

  /// Why no clip can be made now; empty if one can.
  [[nodiscard]] std::string obstacle();
  /// Whether it has the video of that very moment, and not only some from before or after an outage.
  [[nodiscard]] bool has_seen(const Event& event);
  /// One during a clip makes that longer.
  Showing record(const Event& event);
  /// Completes the open clip if no video has come for a second.
  void close_if_idle();
  /// Completes the open clip, since the stream has stopped.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Time kNever = std::numeric_limits<Time>::max();

  /// A key frame and those that depend on it.
  struct Group {
    std::vector<Packet> packets;
    size_t bytes = 0;
    std::string clip;  ///< the last file that it went into
    Time clip_start = 0;

    [[nodiscard]] Time start() const { return packets.front().time; }
    [[nodiscard]] Time end() const { return packets.back().needed; }
  };

  /// Needs `source_mutex_`.
  void store(ClipSource::Packets packets);

  // These need `mutex_`.
  void keep(Packet packet);
  void forget_old_groups();
  [[nodiscard]] Time time_of(GstClockTime arrival) const;
  [[nodiscard]] size_t group_at(Time time) const;
  void write(Group& group, size_t first, const std::string& utc);

  Archive* archive_;
  Namer namer_;
  bool gets_frames_;
  std::atomic<bool> makes_clips_ = false;
  std::atomic<bool> has_packets_ = false;
  std::atomic<bool> live_ = false;

  /// Held while a frame is encoded, and taken before `mutex_`.
  std::mutex source_mutex_;
  ClipSource source_;

  std::mutex mutex_;
  Recording settings_;
  std::string source_error_;

  std::deque<Group> groups_;
  size_t bytes_ = 0;
  std::deque<SoundPacket> sounds_;
  size_t sound_bytes_ = 0;
  Clock::time_point last_packet_;
  /// Of the last two frames. An event can be no later than the older, however far ahead the packets are.
  Time last_frame_ = 0;
  Time frame_before_ = 0;

  // The span that is being recorded, or was last. It may take several files.
  Time from_ = kNever;
  Time until_ = -1;
  Time paused_until_ = 0;  ///< after a file has failed
  std::string type_;
  std::optional<ClipWriter> clip_;
};

}  // namespace sluice::run
