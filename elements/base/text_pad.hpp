#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <variant>

#include "elements/base/handles.hpp"

namespace sluice::gst {

CapsPtr text_caps();

/// A sparse stream of subtitles beside an element's main source pad, on the same timeline. It has a thread of
/// its own, so neither branch needs a queue to preroll. Thread-safe.
class TextPad {
 public:
  /// Makes the pad, which the caller adds to the element. `sink` is the element's, where queries and seeks
  /// go.
  TextPad(GstPadTemplate* pad_template, GstPad* sink);
  ~TextPad();
  TextPad(const TextPad&) = delete;
  TextPad& operator=(const TextPad&) = delete;

  [[nodiscard]] GstPad* pad() const { return pad_.get(); }

  /// Follows an event that leaves the main pad.
  void mirror(GstEvent* event);
  /// A cue starts no earlier than the one before it ends. `text` is valid UTF-8 on one line.
  void add(std::string text, GstClockTime start, GstClockTime end);
  /// No cue will start before this, which downstream is told by a gap.
  void advance(GstClockTime time);

 private:
  using Item = std::variant<BufferPtr, EventPtr>;

  void enqueue(Item item);
  void set_flushing(bool flushing);
  void send_next();

  PadPtr pad_;
  PadPtr sink_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> items_;
  bool flushing_ = true;
  GstClockTime position_ = GST_CLOCK_TIME_NONE;  ///< until which downstream knows; none before a segment
  bool is_marked_ = false;                       ///< the last item is a gap without length, at that position
};

}  // namespace sluice::gst
