#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/media/decoders/decoder.hpp"

namespace sluice::dense {

/// A width and a height, in the pixels of the model's input.
struct Size {
  float width = 0;
  float height = 0;
};

/// The rows of one stride. Rows that lie on no grid are one level of one line, with stride 0.
struct Level {
  Grid grid;
  int anchors = 1;    ///< in each cell
  int64_t first = 0;  ///< the number of its first row, where all levels are counted together

  static Level line(int64_t rows) { return {{0, static_cast<int>(rows), 1}}; }
  [[nodiscard]] int64_t rows() const { return grid.cells() * anchors; }
  [[nodiscard]] int64_t end() const { return first + rows(); }
};

/// Which row is meant.
struct Site {
  int level = 0;
  int anchor = 0;
  int64_t cell = 0;
};

/// What a row's values are measured from.
struct Anchor {
  float x = 0;
  float y = 0;
  Size size;
  Size cell;
  Size input;
};

/// Where each row lies on the model's input: "detect.strides", "detect.anchors" and their keys. Immutable.
class Anchors {
 public:
  /// Unless they are `needed`, there are none if the description has neither key.
  Anchors(Description& description, const DecoderInputs& model, bool needed);

  /// Empty if there are no anchors.
  [[nodiscard]] const std::vector<Level>& levels() const { return levels_; }
  [[nodiscard]] bool empty() const { return levels_.empty(); }
  [[nodiscard]] bool has_grid() const { return !empty() && listed_.empty(); }
  /// If there are none, only `input` is set.
  [[nodiscard]] Anchor at(const Site& site) const;

 private:
  enum class Origin : uint8_t { middle, corner, centre };

  void read_list(Description& description);

  Size input_;
  Origin origin_ = Origin::middle;
  std::vector<Level> levels_;
  std::vector<Size> cells_;               ///< by level
  std::vector<std::vector<Size>> sizes_;  ///< by level and anchor
  std::vector<float> listed_;             ///< without a grid: x, y, width and height for each row
};

/// What a value of 1 stands for. Only keypoints may count in their `box`.
enum class Units : uint8_t { pixels, fraction, cells, anchors, box };

/// Refuses units that need anchors if there are none.
Units read_units(Description& description, std::string_view key, Units fallback, const Anchors& anchors,
                 Units last = Units::anchors);
Size size_of(Units units, const Anchor& anchor, Size box = {});

/// A key that has one number for all levels, or one for each. Gives one for each.
std::vector<double> read_by_level(Description& description, std::string_view key, double fallback,
                                  size_t levels);

}  // namespace sluice::dense
