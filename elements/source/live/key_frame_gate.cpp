#include "elements/source/live/key_frame_gate.hpp"

#include <gst/video/video.h>

#include <cstdlib>
#include <cstring>

namespace sluice::gst {

KeyFrameGate::Decision KeyFrameGate::admit(const PictureType& type, Nanoseconds time) {
  if (state_ == State::open) {
    if (time < first_whole_) return {Verdict::hide};
    first_whole_ = 0;  // the leading pictures come before all others
    return {Verdict::show};
  }
  const bool waiting = state_ == State::waiting;
  if (state_ == State::recovering) {
    if (type.reference) --to_recover_;
  } else if (type.recovery && !(waiting && type.hides_gap)) {
    state_ = State::recovering;
    to_recover_ = *type.recovery;
  }
  if (type.key || (state_ == State::recovering && to_recover_ == 0)) {
    state_ = State::open;
    first_whole_ = time;
    return {Verdict::show, waiting && !type.resets};
  }
  if (state_ == State::recovering) return {Verdict::hide, waiting};

  // The first packet's headers may be those of the session's description, and say nothing of a sweep.
  const bool sweep = type.recovery || (type.headers && waiting_since_);
  if (!waiting_since_) waiting_since_ = time;
  const bool keyless = time - *waiting_since_ > timeout_;
  if (waiting && !sweep && !keyless) return {Verdict::drop};
  if (waiting) saw_grey_ = passed_ = swept_ = false;
  swept_ = swept_ || keyless || (sweep && !waiting);
  state_ = State::on_trial;
  return {Verdict::trial, waiting};
}

void KeyFrameGate::interrupt() {
  state_ = State::waiting;
  waiting_since_.reset();
}

bool KeyFrameGate::passes_trial(double grey) {
  constexpr double kMostlyGrey = 0.5;
  constexpr double kHardlyGrey = 0.02;
  if (state_ != State::on_trial) return passed_ && state_ == State::open;
  // A decoder that fills in something else gives nothing to judge by.
  saw_grey_ = saw_grey_ || grey > kMostlyGrey;
  passed_ = saw_grey_ && swept_ && grey < kHardlyGrey;
  if (passed_) state_ = State::open;
  return passed_;
}

double grey_share(GstBuffer* frame, const GstCaps* caps) {
  constexpr int kBlock = 16;
  constexpr int kGrey = 128;
  constexpr int kNoise = 4;
  GstVideoInfo info;
  GstVideoFrame mapped;
  if (gst_video_info_from_caps(&info, caps) == FALSE || GST_VIDEO_INFO_COMP_PSTRIDE(&info, 0) == 0 ||
      gst_video_frame_map(&mapped, &info, frame, GST_MAP_READ) == FALSE)
    return 0;
  const auto is_grey = [&](guint component, int x, int y) {
    const GstVideoFormatInfo& format = *info.finfo;
    const uint8_t* at = GST_VIDEO_FRAME_COMP_DATA(&mapped, component) +
                        (y >> format.h_sub[component]) * GST_VIDEO_FRAME_COMP_STRIDE(&mapped, component) +
                        (x >> format.w_sub[component]) * format.pixel_stride[component];
    int value = *at;
    if (format.depth[component] > 8) {
      uint16_t wide = 0;
      std::memcpy(&wide, at, sizeof wide);
      value = wide >> (format.shift[component] + format.depth[component] - 8);
    }
    return std::abs(value - kGrey) <= kNoise;
  };
  const auto block_is_grey = [&](int left, int top) {
    for (int y = top; y < top + kBlock; y += 4) {
      for (int x = left; x < left + kBlock; x += 4) {
        for (guint component = 0; component < info.finfo->n_components; ++component) {
          if (!is_grey(component, x, y)) return false;
        }
      }
    }
    return true;
  };
  int blocks = 0;
  int grey = 0;
  for (int top = 0; top + kBlock <= GST_VIDEO_INFO_FIELD_HEIGHT(&info); top += kBlock) {
    for (int left = 0; left + kBlock <= info.width; left += kBlock, ++blocks)
      grey += block_is_grey(left, top) ? 1 : 0;
  }
  gst_video_frame_unmap(&mapped);
  return blocks > 0 ? static_cast<double>(grey) / blocks : 0;
}

}  // namespace sluice::gst
