#pragma once

#include <array>
#include <functional>
#include <optional>

#include "elements/base/handles.hpp"

namespace sluice::gst {

enum class Media : uint8_t { video, audio };
inline constexpr std::array kAllMedia{Media::video, Media::audio};

inline const char* name_of(Media media) { return media == Media::video ? "video" : "audio"; }

/// One value for the video and one for the sound.
template <class Value>
struct ByMedia {
  Value& operator[](Media media) { return media == Media::video ? video : audio; }
  const Value& operator[](Media media) const { return media == Media::video ? video : audio; }

  Value video{};
  Value audio{};
};

/// One encoded picture, or a piece of sound.
struct Packet {
  BufferPtr data;  ///< its PTS is on the camera's clock, or unset if the stream has none
  CapsPtr caps;
  EventPtr orientation = nullptr;  ///< a tag event, if the container has one
  bool after_loss = false;         ///< something before it was lost
  bool damaged = false;            ///< part of it may be lost
  bool polled = false;             ///< it was asked for at the rate that is wanted
};

/// Why a connection gives nothing more.
struct Failure {
  enum class Kind : uint8_t { other, login_refused, transport_refused };

  std::string reason;
  Kind kind = Kind::other;
};

/// What a connection is asked for, and where its news goes. The functions are called on any thread.
struct Listener {
  ByMedia<bool> wanted;
  std::function<void(Media, Packet)> packet;
  /// Some data came, which may not make a packet yet. In a container it is not known whose it is.
  std::function<void(std::optional<Media>)> heard;
  /// The camera has such a stream, and is being asked for it.
  std::function<void(Media)> offered = [](Media /*media*/) {};
  std::function<void(Media)> missing;
  std::function<void(Failure)> failed;
};

/// One connection to a camera, which lasts as long as this object.
class Receiver {
 public:
  Receiver() = default;
  virtual ~Receiver() = default;
  Receiver(const Receiver&) = delete;
  Receiver& operator=(const Receiver&) = delete;
};

}  // namespace sluice::gst
