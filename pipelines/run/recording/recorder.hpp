#pragma once

#include <deque>
#include <limits>

#include "pipelines/run/config.hpp"
#include "pipelines/run/recording/clip_writer.hpp"

namespace sluice::run {

/// Makes one camera's snapshots and clips. It keeps the last seconds of encoded video, so that a clip can
/// start before its event. Thread-safe, and it never waits for the disk.
class Recorder {
 public:
  struct Event {
    std::string type;
    std::string utc;           ///< when it happened, as records give times
    GstClockTime arrival = 0;  ///< of the frame or the sound that reports it
    double ago = 0;            ///< seconds from when it happened to that
    double length = 0;         ///< seconds that it lasted
  };

  /// Paths in the archive, where the files will appear; empty for what is not recorded.
  struct Paths {
    std::string snapshot;
    std::string clip;
    double offset = 0;  ///< seconds into the clip
  };

  /// Which of a camera's streams a packet is of.
  enum class Stream : uint8_t { analysed, recorded };

  /// `altered` is whether a stage changes the picture. Clips are then made of the frames that leave the
  /// last stage, and never of the camera's packets.
  Recorder(const std::string& camera, Archive& archive, bool altered);

  void configure(const Recording& settings);
  /// Packets will come from a stream that is not analysed, and may begin later than the frames.
  void expect_second_stream();
  /// These take what sluicesrc's signals `packet` and `sound` give.
  void add_packet(GstSample* packet, bool live, Stream stream);
  void add_sound(GstSample* packet);
  /// Takes every frame that leaves the last stage, before its events.
  void add_frame(const Picture& picture, GstClockTime arrival, bool live);
  /// Events of one picture share a snapshot, and one during a clip makes that longer. With no `picture`,
  /// there is no snapshot.
  Paths record(const Event& event, const std::shared_ptr<const Picture>& picture);
  [[nodiscard]] bool takes_snapshots_of(const std::string& type);
  /// Saves a snapshot alone, and gives its path.
  std::string save_snapshot(const std::string& type, const std::string& utc, const Picture& picture);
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

  /// A clip that an event has named before there was any video for it.
  struct Promise {
    std::string path;
    GstClockTime until = 0;  ///< an arrival
  };

  /// Needs `source_mutex_`.
  void store(ClipSource::Packets packets);

  // These need `mutex_`.
  void keep(Packet packet);
  void forget_old_groups();
  [[nodiscard]] Time time_of(GstClockTime arrival) const;
  [[nodiscard]] size_t group_at(Time time) const;
  [[nodiscard]] bool records(const std::string& type) const;
  std::string save(const std::string& type, const std::string& utc, const Picture& picture);
  void record_clip(const Event& event, Paths& paths);
  std::string promise_clip(const Event& event);
  void write(Group& group, size_t first, const std::string& utc);
  std::string next_path(const std::string& utc, const std::string& type, const char* ending);

  std::string camera_;
  Archive* archive_;
  std::atomic<bool> makes_clips_ = false;
  std::atomic<bool> has_packets_ = false;
  std::atomic<bool> live_ = false;
  std::atomic<bool> has_second_stream_ = false;

  /// Held while a frame is encoded, and taken before `mutex_`.
  std::mutex source_mutex_;
  ClipSource source_;
  std::mutex sound_mutex_;  ///< likewise
  SoundSource sound_source_;

  std::mutex mutex_;
  Recording settings_;
  uint64_t serial_ = 0;
  std::string source_error_;
  std::weak_ptr<const Picture> last_picture_;
  std::string last_snapshot_;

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
  std::optional<Promise> promise_;
  std::optional<ClipWriter> clip_;
};

}  // namespace sluice::run
