#include "core/media/history/clip_window.hpp"

#include <algorithm>

namespace sluice {

bool ClipWindow::add(const std::function<Frame()>& frame) {
  if (count_++ % stride_ != 0 && !on_every_frame_) return false;
  if (frames_ == 1) return true;
  auto copy = std::make_shared<const FrameCopy>(frame());
  const auto shape_of = [](const Frame& one) { return std::tuple(one.width, one.height, one.orientation); };
  if (!kept_.empty() && shape_of(kept_.back()->frame()) != shape_of(copy->frame())) kept_.clear();
  kept_.push_back(std::move(copy));
  if (std::ssize(kept_) > 1 + (frames_ - 1) * (on_every_frame_ ? stride_ : 1)) kept_.pop_front();
  return !is_short();
}

ClipWindow::Frames ClipWindow::clip() const {
  Frames frames;
  for (ptrdiff_t back = frames_ - 1; back >= 0 && !kept_.empty(); --back)
    frames.push_back(
        kept_[std::max<ptrdiff_t>(std::ssize(kept_) - 1 - back * (on_every_frame_ ? stride_ : 1), 0)]);
  return frames;
}

void ClipWindow::reset() {
  count_ = 0;
  kept_.clear();
}

}  // namespace sluice
