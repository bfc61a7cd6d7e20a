#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "core/frame/frame_copy.hpp"

namespace sluice {

/// The last frames of one stream, for a model that takes several. They are copies, since a decoder may have
/// only a few buffers.
class ClipWindow {
 public:
  using Frames = std::vector<std::shared_ptr<const FrameCopy>>;

  /// With `on_every_frame`, each frame ends a clip, and the first stands in for those before it. Otherwise
  /// only every `stride`th does, once there have been enough.
  ClipWindow(int frames, int stride, bool on_every_frame)
      : frames_(frames), stride_(stride), on_every_frame_(on_every_frame) {}

  /// To be told of every frame, which it reads only if it has a use for it. Says whether a clip ends there. A
  /// frame of another size starts anew.
  bool add(const std::function<Frame()>& frame);
  /// The one that ends at the last frame, oldest first. Empty if the model takes one frame.
  [[nodiscard]] Frames clip() const;
  /// Whether frames have come, but too few for a clip.
  [[nodiscard]] bool is_short() const {
    return !on_every_frame_ && !kept_.empty() && std::ssize(kept_) < frames_;
  }
  void reset();

 private:
  int frames_;
  int stride_;
  bool on_every_frame_;
  uint64_t count_ = 0;
  std::deque<std::shared_ptr<const FrameCopy>> kept_;
};

}  // namespace sluice
