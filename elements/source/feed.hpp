#pragma once

#include <gst/base/gstbasesrc.h>

#include <optional>

#include "elements/base/messages.hpp"
#include "elements/source/access.hpp"
#include "elements/source/hardware_decoding.hpp"
#include "elements/source/packet_origin.hpp"
#include "elements/source/plumbing.hpp"
#include "elements/source/settings.hpp"

namespace sluice::gst {

/// The work of `sluicesrc` from one start to the next stop. FileFeed and LiveFeed are its two kinds.
class Feed {
 public:
  /// Fails if the settings are bad.
  Feed(GstBaseSrc* source, const SourceSettings& settings, SourceCounts& counts);
  virtual ~Feed() = default;
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;

  /// Waits for the next buffer. What it throws becomes an error on the bus.
  virtual GstFlowReturn next(GstBuffer*& buffer) = 0;
  /// While set, `next` returns at once. Called on any thread.
  virtual void set_flushing(bool flushing) = 0;
  /// Makes `next` give the end of the stream. False leaves that to the base class. Called on any thread.
  virtual bool request_end() { return false; }
  /// Sees each event from downstream. Called on any thread.
  virtual void observe(GstEvent* /*event*/) {}
  /// In nanoseconds, if it is known yet. Called on any thread.
  [[nodiscard]] virtual std::optional<gint64> duration() const { return std::nullopt; }

 protected:
  static GstDebugCategory* debug_category() { return source_category(); }
  /// What the elements downstream take, of what this source can give.
  [[nodiscard]] CapsPtr accepted_caps() const;
  [[nodiscard]] bool wants_audio() const;
  /// Does nothing if they are the current ones. The first are followed by the segment and the stream's name.
  [[nodiscard]] bool set_caps(GstCaps* caps);
  /// Null until `set_caps` has been called.
  [[nodiscard]] GstCaps* caps() const { return caps_.get(); }
  void push_event(EventPtr event) const;
  /// Posts "NAME is STATE. TEXT": a warning if there is trouble, or else an info message.
  void report(const char* state, const std::string& text, std::optional<Cause> trouble) const;
  // These three are called on any thread.
  /// Emits the signal `packet`, and gives its answer.
  bool announce_packet(GstBuffer* packet, GstCaps* caps, const PacketOrigin& origin) const;
  /// Whether the signal `sound` has a handler.
  [[nodiscard]] bool is_sound_awaited() const;
  void announce_sound(GstBuffer* packet, GstCaps* caps, const PacketOrigin& origin) const;
  void set_threads(GstElement* decoder) const;

  GstBaseSrc* const source_;
  const SourceSettings settings_;
  SourceCounts* const counts_;
  const Access access_;
  HardwareDecoding hardware_;

 private:
  CapsPtr caps_;
};

}  // namespace sluice::gst
