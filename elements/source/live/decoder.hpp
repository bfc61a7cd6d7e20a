#pragma once

#include <mutex>
#include <thread>

#include "elements/source/file/playback.hpp"
#include "elements/source/hardware_decoding.hpp"
#include "elements/source/live/packet.hpp"
#include "elements/source/plumbing.hpp"

namespace sluice::gst {

/// Decodes one track's packets on the caller's thread.
class Decoder {
 public:
  struct Options {
    Media media;
    HardwareDecoding& hardware;
    bool may_use_hardware;
    std::function<void(GstElement*)> set_up;
    /// Called from within `decode` and `drain`, or on a hardware decoder's own thread. It may block.
    std::function<void(BufferPtr, CapsPtr)> frame;
  };

  explicit Decoder(Options options);
  ~Decoder();
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  /// Gives the error, if this decoder can go on no further.
  std::optional<std::string> decode(const Packet& packet);
  /// Gives out the frames that it holds back. Nothing can be decoded afterwards.
  void drain();
  /// Whether the frames are turned, flipped or made of fields, and so differ from what the packets show.
  [[nodiscard]] bool transforms() const { return playback_->transformed(); }
  [[nodiscard]] bool has_given_frames() const { return has_given_frames_; }

 private:
  void take(BufferPtr frame, CapsPtr caps);
  void give_kept();

  Options options_;
  const std::thread::id owner_ = std::this_thread::get_id();  ///< which also calls `decode` and `drain`
  std::pair<BufferPtr, CapsPtr> kept_;
  std::optional<Playback> playback_;
  ObjectPtr<GstPad> input_;
  ObjectPtr<GstElement> pipeline_;
  CapsPtr caps_;
  EventPtr orientation_;
  std::atomic<bool> has_given_frames_ = false;
  std::mutex mutex_;
  std::optional<std::string> error_;
};

}  // namespace sluice::gst
