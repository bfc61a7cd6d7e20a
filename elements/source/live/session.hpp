#pragma once

#include "elements/source/access.hpp"
#include "elements/source/live/track.hpp"

namespace sluice::gst {

/// Keeps a connection to one camera, through its outages, on a thread of its own. Many cameras serve few
/// viewers, so one session carries both the video and the sound.
///
/// The video leads: the connection is made anew when that fails, and the settings are its source's. Sound
/// that is missing or falls silent is down by itself.
class Session {
 public:
  /// Gives the track to a session of the same pipeline, address and login that has no track of its kind, or
  /// else to a new one.
  static std::shared_ptr<Session> join(const void* pipeline, Track& track);

  Session();
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// Nothing is connected before this, by when the pipeline's other sources have joined.
  void start();
  /// The track is not used after this.
  void leave(const Track& track);
  /// A track has a failure to give.
  void wake();
  /// Whether data of this kind has come within the last second.
  [[nodiscard]] bool hears(Media media) const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Member {
    Track* track = nullptr;
    bool asked_for = false;  ///< by this connection
    bool dropped = false;    ///< this connection cannot give it, and the track has been told
    bool silent = false;     ///< it has been told that it is down, but may return
    std::optional<Failure> failure;
    uint64_t first_progress = 0;
    uint64_t progress = 0;
    Nanoseconds progress_time = 0;
  };

  bool add(Track& track);
  /// Null if the session has no track that this connection can serve.
  Member* leader();
  void run();
  /// Connects, and waits for the end. Gives nothing if that was on purpose.
  std::optional<Failure> attempt(Lock& lock, const SourceSettings& settings, bool udp);
  Listener listener();
  std::optional<Failure> watch(Lock& lock);
  std::optional<Failure> check(Member& member, Nanoseconds& next_check);
  [[nodiscard]] Nanoseconds last_heard(Media media, bool leads) const;
  [[nodiscard]] bool sound_may_be_at_fault() const;
  void wait_after_refusal(Lock& lock, const SourceSettings& settings, Nanoseconds pause);

  std::mutex mutex_;
  std::condition_variable changed_;
  bool started_ = false;
  bool stopping_ = false;
  ByMedia<Member> members_;
  std::optional<Failure> failure_;  ///< this connection's first
  std::optional<Access> access_;    ///< as of the last attempt
  Nanoseconds connected_ = 0;
  int spoilt_by_sound_ = 0;  ///< connections in a row
  /// What this connection has had of the sound that the video's track takes undecoded.
  enum class Tap : uint8_t { unwanted, wanted, offered, flowing };
  Tap tap_ = Tap::unwanted;
  ByMedia<std::atomic<Nanoseconds>> heard_;
  std::atomic<Nanoseconds> heard_container_ = 0;
  std::thread thread_;
};

}  // namespace sluice::gst
