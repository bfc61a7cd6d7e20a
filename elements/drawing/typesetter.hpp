#pragma once

#include <opencv2/core.hpp>
#include <string>
#include <unordered_map>

namespace sluice::drawing {

/// Any bytes as a phrase for a caption: valid UTF-8 on one line, cut short if it is long, and isolated so
/// that its direction cannot reorder what stands beside it.
std::string phrase_of(const std::string& text);

/// Turns lines of plain text into pictures with Pango, and keeps the recent ones.
class Typesetter {
 public:
  struct Format {
    int size = 0;        ///< of the font, in pixels down the upright picture
    double stretch = 1;  ///< how many times wider text must be stored to be shown undistorted
    int width = 0;       ///< of the picture; a longer line loses its middle
    bool operator==(const Format&) const = default;
  };

  static bool has_font();

  void begin_frame(const Format& format);
  /// With margins. It draws nothing.
  cv::Size measure(const std::string& text) { return line_of(text).size; }
  /// BGRA, transparent between the letters. They are black, but for emoji.
  const cv::Mat& render(const std::string& text);
  /// A text with a character that no font has; empty if there has been none.
  [[nodiscard]] const std::string& unreadable() const { return unreadable_; }

 private:
  struct Line {
    cv::Size size;
    cv::Point origin;   ///< of Pango's layout, before stretching
    cv::Mat picture;    ///< empty until it is rendered
    uint64_t used = 0;  ///< the last frame that asked for it
  };

  Line& line_of(const std::string& text);

  Format format_;
  std::unordered_map<std::string, Line> lines_;
  uint64_t frame_ = 0;
  std::string unreadable_;
};

}  // namespace sluice::drawing
