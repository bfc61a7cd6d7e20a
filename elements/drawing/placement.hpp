#pragma once

#include <opencv2/core.hpp>
#include <optional>
#include <span>
#include <vector>

namespace sluice::drawing {

/// Finds places for captions, frame after frame: inside the upright picture, at their boxes, and clear of
/// each other. A caption is compared only with those that got a place, and a picture has room for a few
/// hundred, so the cost is linear in the number of objects.
class Placement {
 public:
  struct Request {
    cv::Size size;
    std::optional<cv::Rect> box;  ///< without one it is a headline, for the top left corner
    uint64_t track = 0;
  };

  /// A place for each request; empty if there is no room. Headlines come first, then captions that can stay
  /// where they were, then the rest in order.
  std::vector<cv::Rect> place(std::span<const Request> requests, cv::Size picture);

 private:
  struct Placed {
    Request request;
    int spot = 0;  ///< which of the places around its box
  };

  /// Where the last frame had this track's caption or, with no track, that of the likeliest box.
  [[nodiscard]] std::optional<int> last_spot(const Request& request) const;

  std::vector<Placed> last_;
  uint64_t frames_ = 0;
};

}  // namespace sluice::drawing
