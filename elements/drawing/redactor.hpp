#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "elements/drawing/pen.hpp"

namespace sluice::drawing {

class ReferenceFrame;

/// Decides, frame after frame, what the overlay blurs. Where it cannot know, it blurs.
class Redactor {
 public:
  struct Options {
    std::vector<std::string> blur;  ///< classes to hide
    std::vector<std::string> keep;  ///< if there are any, all else is hidden
    bool blur_changes = true;       ///< on a frame that a stage skipped, hide what it has not seen
  };

  struct Plan {
    Areas hidden;
    std::optional<Areas> kept;  ///< if set, all that lies outside is hidden too

    [[nodiscard]] bool empty() const { return !kept && hidden.boxes.empty() && hidden.masks.empty(); }
    void carry_out(const Pen& pen) const;
  };

  explicit Redactor(Options options);

  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] bool is_active() const { return !classes_.empty(); }
  /// The classes to blur that no object or mask has had so far.
  [[nodiscard]] const std::vector<std::string>& never_seen() const { return never_seen_; }

  Plan plan(const FrameResults& results, const Frame& frame);
  /// The next frame has nothing to do with the last.
  void forget() { memories_.clear(); }

 private:
  /// What one stage found in a frame.
  struct Found {
    Areas hidden;
    Areas kept;
  };

  /// The last frame that a stage ran on.
  struct Memory {
    Found found;
    Box whole;
    std::shared_ptr<const ReferenceFrame> picture;  ///< null unless changes are blurred
  };

  void find(const std::vector<Object>& objects, const std::vector<ClassMask>& masks,
            std::map<int, Found>& found);
  bool hides(std::string_view label, int id);
  [[nodiscard]] std::vector<int> stages_that_matter(const FrameResults& results) const;

  Options options_;
  std::vector<std::string> classes_;  ///< to blur or to keep
  std::vector<std::string> never_seen_;
  std::map<int, Memory> memories_;  ///< by stage
};

}  // namespace sluice::drawing
