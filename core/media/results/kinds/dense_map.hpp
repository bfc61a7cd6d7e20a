#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "core/media/results/json.hpp"

namespace sluice {

/// A grid of numbers, stretched over `area`. It lies as the frame is stored.
struct DenseMap {
  static constexpr const char* kRecordKey = "maps";

  std::string name;  ///< what it measures: "depth", "inverse-depth" or "flow"
  Box area;
  int columns = 0;
  int rows = 0;
  int channels = 1;          ///< two are a movement right and down, in the frame's pixels
  SharedList<float> values;  ///< row by row, with a cell's channels together

  [[nodiscard]] std::span<const float> cell(int column, int row) const {
    return std::span(*values).subspan((static_cast<size_t>(row) * columns + column) * channels, channels);
  }

  /// Each channel's median over the middle of a box: half its width and half its height.
  [[nodiscard]] std::vector<float> median_in(const Box& box) const {
    constexpr int kSteps = 15;
    const auto under = [](float begin, float size, int step, float area_begin, float area_size, int cells) {
      const double position = begin + size * (0.25 + 0.5 * (step + 0.5) / kSteps);
      return static_cast<int>(std::clamp((position - area_begin) / area_size * cells, 0.0, cells - 1.0));
    };
    std::vector<float> medians;
    for (int channel = 0; channel < channels; ++channel) {
      std::array<float, size_t{kSteps} * kSteps> found{};
      for (int i = 0; i < std::ssize(found); ++i) {
        found[i] = cell(under(box.x, box.w, i % kSteps, area.x, area.w, columns),
                        under(box.y, box.h, i / kSteps, area.y, area.h, rows))[channel];
      }
      std::ranges::nth_element(found, found.begin() + found.size() / 2);
      medians.push_back(found[found.size() / 2]);
    }
    return medians;
  }

  /// A motion scales, and may mirror or turn by quarters. Where it takes three corners tells which.
  void move_positions(const auto& motion) {
    std::array<Keypoint, 3> corners{{{area.x, area.y}, {area.x + area.w, area.y}, {area.x, area.y + area.h}}};
    for (Keypoint& corner : corners) motion.apply(corner);
    const Keypoint right{(corners[1].x - corners[0].x) / area.w, (corners[1].y - corners[0].y) / area.w};
    const Keypoint down{(corners[2].x - corners[0].x) / area.h, (corners[2].y - corners[0].y) / area.h};
    motion.apply(area);
    if (channels == 2 || right.x <= 0 || down.y <= 0) rearrange(right, down);
  }

  [[nodiscard]] double likeness(const DenseMap& other) const { return likeness_of(*values, *other.values); }

  /// A record has a coarse grid, which a whole map would outweigh a thousand times.
  [[nodiscard]] std::string to_json() const {
    using namespace record_json;
    constexpr int kMostCells = 32;
    const int step = (std::max(columns, rows) + kMostCells - 1) / kMostCells;
    const int across = (columns + step - 1) / step;
    const int down = (rows + step - 1) / step;
    std::vector<float> coarse;
    for (int i = 0; i < across * down; ++i) {
      const auto middle =
          cell((2 * (i % across) + 1) * columns / (2 * across), (2 * (i / across) + 1) * rows / (2 * down));
      coarse.insert(coarse.end(), middle.begin(), middle.end());
    }
    return fmt::format(R"({{{},"columns":{},"rows":{},"channels":{},"values":[{}]}})", box_keys(area), across,
                       down, channels,
                       listed(coarse, [](float value) { return fmt::format("{:.4g}", value); }));
  }

 private:
  /// `right` and `down` are what a pixel's step in those directions has become.
  void rearrange(const Keypoint& right, const Keypoint& down) {
    const bool swaps = std::abs(right.y) > std::abs(right.x);
    std::vector<float> moved(values->size());
    for (int row = 0; row < rows; ++row) {
      const size_t y = down.x + down.y < 0 ? rows - 1 - row : row;
      for (int column = 0; column < columns; ++column) {
        const size_t x = right.x + right.y < 0 ? columns - 1 - column : column;
        float* to = &moved[(swaps ? x * rows + y : y * columns + x) * channels];
        const std::span<const float> from = cell(column, row);
        std::ranges::copy(from, to);
        if (channels != 2) continue;
        to[0] = from[0] * right.x + from[1] * down.x;
        to[1] = from[0] * right.y + from[1] * down.y;
      }
    }
    values = share(std::move(moved));
    if (swaps) std::swap(columns, rows);
  }
};

}  // namespace sluice
