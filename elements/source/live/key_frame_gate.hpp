#pragma once

#include "elements/source/live/clocks.hpp"
#include "elements/source/live/picture_type.hpp"

namespace sluice::gst {

/// Keeps back the frames that depend on a picture which the decoder has not had, since it would make them up
/// in grey or from an old one. That is at the start, after a loss, and after shedding.
///
/// The stream is whole again at a key frame, or at the end of a sweep of intra refresh. Some encoders do not
/// announce their sweeps. Such a stream is decoded on trial, until the grey has been painted over.
class KeyFrameGate {
 public:
  enum class Verdict : uint8_t { drop, hide, trial, show };
  struct Decision {
    Verdict verdict;
    bool new_decoder = false;  ///< the decoder must forget what it has
  };

  /// After `timeout` without a key frame, the stream is taken to have none.
  explicit KeyFrameGate(Nanoseconds timeout) : timeout_(timeout) {}

  /// Takes packets in decoding order.
  Decision admit(const PictureType& type, Nanoseconds time);
  /// Some packets will not reach the decoder.
  void interrupt();
  /// Whether a frame that was decoded on trial may be shown. `grey` is from `grey_share`.
  bool passes_trial(double grey);

 private:
  enum class State : uint8_t { waiting, recovering, on_trial, open };

  State state_ = State::waiting;
  Nanoseconds timeout_;
  std::optional<Nanoseconds> waiting_since_;
  Nanoseconds first_whole_ = 0;  ///< pictures shown before it may refer to earlier ones
  unsigned to_recover_ = 0;
  bool swept_ = false;  ///< the trial has lasted long enough
  bool saw_grey_ = false;
  bool passed_ = false;
};

/// The share of a decoded frame that is the flat grey which stands for a missing picture.
double grey_share(GstBuffer* frame, const GstCaps* caps);

}  // namespace sluice::gst
