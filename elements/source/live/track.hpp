#pragma once

#include <condition_variable>
#include <deque>
#include <thread>
#include <variant>

#include "elements/source/live/decoder.hpp"
#include "elements/source/live/key_frame_gate.hpp"
#include "elements/source/packet_origin.hpp"
#include "elements/source/packet_skipper.hpp"
#include "elements/source/settings.hpp"

namespace sluice::gst {

/// A camera's video or sound on its way to one `sluicesrc`, decoded on a thread of its own.
///
/// A backlog waits as packets, which are small, so a burst loses nothing. Lasting overload is met in two
/// steps, by age: decoded frames that the reader has no time for are dropped, and packets that the decoder
/// has no time for are shed up to the next key frame.
class Track {
 public:
  /// Called on the track's thread.
  struct Hooks {
    /// Sees every encoded video packet. True sheds it.
    std::function<bool(const Packet&, const PacketOrigin&)> packet;
    /// Sees the packets of the sound that goes with the video, while `takes_sound` says so on any thread.
    std::function<void(const Packet&, const PacketOrigin&)> sound;
    std::function<bool()> takes_sound;
    std::function<void(GstElement*)> set_up_decoder;
    /// `take_failure` has something to give.
    std::function<void()> failed;
  };

  struct Frame {
    BufferPtr data;
    CapsPtr caps;
    uint64_t connection;
    Nanoseconds time;      ///< on the camera's clock
    Nanoseconds captured;  ///< these four are on the steady clock
    Nanoseconds complete;  ///< when the last packet came that the decoder needed to give it
    Nanoseconds decoded;
    Nanoseconds stale;  ///< from then on it gives way to a newer frame
    bool after_hole;    ///< frames before it were dropped
  };
  /// A connection has begun to give packets, to a track that decodes none.
  struct Arrival {};
  /// Nothing, the next frame, or why there will be none for now.
  using Output = std::variant<std::monostate, Frame, Arrival, Failure>;

  Track(Media media, SourceSettings settings, SourceCounts& counts, HardwareDecoding& hardware, Hooks hooks);
  ~Track();
  Track(const Track&) = delete;
  Track& operator=(const Track&) = delete;

  [[nodiscard]] Media media() const { return media_; }
  [[nodiscard]] const SourceSettings& settings() const { return settings_; }

  /// For the session. None of these waits for the decoder or the reader.
  void receive(Packet packet, Media media);
  /// Whether this track of video wants the sound's packets too, to pass them on undecoded.
  [[nodiscard]] bool takes_sound() const { return media_ == Media::video && hooks_.takes_sound(); }
  /// The next packet is of a new connection. Without a failure, the reader is not told.
  void end_connection(std::optional<Failure> failure);
  void count_reconnect() { ++counts_->reconnects; }
  /// Rises with each frame that is decoded, or left out on purpose.
  [[nodiscard]] uint64_t progress() const { return progress_; }
  /// Why this connection's packets cannot be decoded.
  std::optional<std::string> take_failure();

  /// For the reader. Waits until `deadline` at most, and not at all while flushing.
  Output take(Nanoseconds deadline);
  /// The reader may be this far behind the camera through no fault of its own, so nothing is dropped for it.
  void excuse(Nanoseconds lateness);
  void set_flushing(bool flushing);
  [[nodiscard]] bool is_flushing() const;

 private:
  /// What lasts for one connection.
  struct Connection {
    Connection(uint64_t serial, Nanoseconds timeout) : number(serial), gate(timeout) {}

    uint64_t number;
    CameraClock clock;
    CameraClock sound_clock;
    KeyFrameGate gate;
    bool gave_frames = false;
    bool failed = false;
    bool needs_software = false;  ///< the hardware has failed on it
  };
  struct Input {
    std::shared_ptr<Connection> connection;
    Packet packet;  ///< without data at the end of a connection
    Nanoseconds arrival = 0;
    std::optional<Failure> failure = std::nullopt;
    Nanoseconds captured = 0;
    bool is_sound_of_video = false;
  };
  using Lock = std::unique_lock<std::mutex>;

  void run();
  void finish(Input& end);
  void process(Input& input);
  void note_undecoded(Connection& connection);
  KeyFrameGate::Decision admit(const Input& input, bool unwanted);
  void on_decoder_error(Connection& connection, const std::string& error, bool on_trial);
  void on_frame(BufferPtr data, CapsPtr caps);
  bool is_shown(GstBuffer* frame, const GstCaps* caps);
  [[nodiscard]] Nanoseconds max_frame_age() const;
  void drop_stale_frame();

  const Media media_;
  const SourceSettings settings_;
  SourceCounts* counts_;
  HardwareDecoding* hardware_;
  Hooks hooks_;
  std::atomic<uint64_t> progress_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;
  bool flushing_ = false;
  std::shared_ptr<Connection> receiving_;
  Nanoseconds last_arrival_ = 0;
  std::deque<Input> inputs_;
  size_t input_bytes_ = 0;
  bool lost_packets_ = false;
  std::deque<Output> outputs_;
  std::optional<std::string> failure_;

  // Of the packet that the decoder was given last.
  std::shared_ptr<Connection> decoding_;
  Nanoseconds decoding_time_ = 0;
  Nanoseconds decoding_arrival_ = 0;
  bool limit_frames_ = true;  ///< max-rate has not been applied to the packets

  RateLimit rate_limit_;
  PacketSkipper skipper_;
  bool shedding_ = false;
  bool hole_ = false;
  bool transforms_ = false;  ///< as the last decoder said
  std::unique_ptr<Decoder> decoder_;
  std::thread thread_;
};

}  // namespace sluice::gst
