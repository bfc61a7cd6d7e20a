#include "core/media/decoders/dense/anchors.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

namespace sluice::dense {
namespace {

constexpr size_t kMaxLevels = 16;
constexpr int kMaxStride = 1024;
constexpr int kMaxAnchors = 64;

enum class Kind : uint8_t { cells, sizes, squares, ssd, octaves, listed };

using Numbers = Description::Numbers;
using SizesByLevel = std::vector<std::vector<Size>>;

bool are_counts(const Numbers& values, int most) {
  return std::ranges::all_of(values, [&](double v) { return v >= 1 && v <= most && v == std::floor(v); });
}

Numbers read_positive(Description& description, std::string_view key, const Numbers& fallback = {}) {
  constexpr double kMost = 1e6;
  if (fallback.empty() && !description.has(key)) description.refuse(key, "is needed for these anchors");
  Numbers values = description.numbers(key, fallback);
  if (std::ranges::min(values) <= 0 || std::ranges::max(values) > kMost)
    description.refuse(key, fmt::format("must be numbers over 0 and up to {}", kMost));
  return values;
}

std::vector<Grid> read_grids(Description& description, const DecoderInputs& model) {
  const Numbers strides = description.numbers("detect.strides", {8, 16, 32});
  if (!are_counts(strides, kMaxStride) || strides.size() > kMaxLevels) {
    description.refuse(
        "detect.strides",
        fmt::format("must be whole numbers from 1 to {}, and at most {} of them", kMaxStride, kMaxLevels));
  }
  std::vector<Grid> grids;
  for (const double stride : strides)
    grids.push_back(Grid::over(model.width, model.height, static_cast<int>(stride)));
  return grids;
}

Numbers read_counts(Description& description, size_t fallback, size_t levels) {
  Numbers counts =
      read_by_level(description, "detect.anchors-per-cell", static_cast<double>(fallback), levels);
  if (!are_counts(counts, kMaxAnchors))
    description.refuse("detect.anchors-per-cell",
                       fmt::format("must be whole numbers from 1 to {}", kMaxAnchors));
  return counts;
}

Size scaled(Size size, double across, double down) {
  return {static_cast<float>(size.width * across), static_cast<float>(size.height * down)};
}

/// Of the area of `unit` times `scale` squared. `ratio` is width over height.
Size stretched(Size unit, double scale, double ratio) {
  return scaled(unit, scale * std::sqrt(ratio), scale / std::sqrt(ratio));
}

SizesByLevel cell_sizes(Description& description, std::span<const Size> cells) {
  SizesByLevel sizes;
  for (const double count : read_counts(description, 1, cells.size()))
    sizes.emplace_back(static_cast<size_t>(count), cells[sizes.size()]);
  return sizes;
}

/// `each` numbers give one size: a side, or a width and a height.
SizesByLevel given_sizes(Description& description, size_t each, size_t levels, Size input) {
  constexpr std::string_view kKey = "detect.anchor-sizes";
  const Numbers values = read_positive(description, kKey);
  const bool are_fractions = description.flag("detect.anchor-units", "pixels", "fraction");
  if (!are_fractions && std::ranges::max(values) <= 2)
    description.refuse(kKey, R"(are too small for pixels: set anchor-units = "fraction")");
  const Numbers counts = read_counts(description, std::max<size_t>(values.size() / each / levels, 1), levels);
  const auto total = static_cast<size_t>(std::reduce(counts.begin(), counts.end()));
  if (values.size() != total * each) {
    description.refuse(kKey,
                       fmt::format("has {} numbers, but {} anchors over {} strides need {}: {} for each. "
                                   "anchors-per-cell says how many each stride has",
                                   values.size(), total, levels, total * each,
                                   each == 1 ? "a side" : "a width and a height"));
  }
  SizesByLevel sizes(levels);
  size_t next = 0;
  for (size_t level = 0; level < levels; ++level) {
    for (int anchor = 0; anchor < counts[level]; ++anchor, next += each)
      sizes[level].push_back(
          scaled(are_fractions ? input : Size{1, 1}, values[next], values[next + each - 1]));
  }
  return sizes;
}

Numbers read_ratios(Description& description, const Numbers& fallback) {
  Numbers ratios = read_positive(description, "detect.anchor-ratios", fallback);
  if (ratios.size() > kMaxAnchors)
    description.refuse("detect.anchor-ratios", fmt::format("must be at most {} numbers", kMaxAnchors));
  return ratios;
}

/// As the SSD paper has them, with the three small anchors that TensorFlow gives the first level.
SizesByLevel ssd_sizes(Description& description, size_t levels, Size input) {
  const Numbers range = read_positive(description, "detect.anchor-scale", {0.2, 0.95});
  if (range.size() != 2)
    description.refuse("detect.anchor-scale", "must be [smallest, largest] for SSD's anchors");
  const Numbers ratios = read_ratios(description, {1, 2, 0.5, 3, 0.3333});
  const auto scale = [&](size_t level) {
    return level == levels ? 1 : std::lerp(range[0], range[1], 1.0 * level / std::max<size_t>(levels - 1, 1));
  };
  SizesByLevel sizes(levels);
  sizes[0] = {stretched(input, 0.1, 1), stretched(input, scale(0), 2), stretched(input, scale(0), 0.5)};
  for (size_t level = 1; level < levels; ++level) {
    for (const double ratio : ratios) sizes[level].push_back(stretched(input, scale(level), ratio));
    sizes[level].push_back(stretched(input, std::sqrt(scale(level) * scale(level + 1)), 1));
  }
  return sizes;
}

SizesByLevel octave_sizes(Description& description, std::span<const Size> cells) {
  const double scale = description.number("detect.anchor-scale", 4, 0.01, 100);
  const int steps = description.integer("detect.octave-steps", 3, 1, 8);
  const Numbers ratios = read_ratios(description, {1, 2, 0.5});
  SizesByLevel sizes(cells.size());
  for (size_t level = 0; level < cells.size(); ++level) {
    for (int step = 0; step < steps; ++step) {
      for (const double ratio : ratios)
        sizes[level].push_back(stretched(cells[level], scale * std::exp2(1.0 * step / steps), ratio));
    }
  }
  return sizes;
}

SizesByLevel read_sizes(Description& description, Kind kind, std::span<const Size> cells, Size input) {
  if (kind == Kind::cells) return cell_sizes(description, cells);
  SizesByLevel sizes = kind == Kind::ssd ? ssd_sizes(description, cells.size(), input)
                       : kind == Kind::octaves
                           ? octave_sizes(description, cells)
                           : given_sizes(description, kind == Kind::sizes ? 2 : 1, cells.size(), input);
  if (!description.flag("detect.anchor-clip", "off", "on")) return sizes;
  for (std::vector<Size>& level : sizes) {
    for (Size& size : level) size = {std::min(size.width, input.width), std::min(size.height, input.height)};
  }
  return sizes;
}

}  // namespace

Anchors::Anchors(Description& description, const DecoderInputs& model, bool needed)
    : input_{static_cast<float>(model.width), static_cast<float>(model.height)} {
  if (!needed && !description.has("detect.strides") && !description.has("detect.anchors")) return;
  const Kind kind = description.choice(
      "detect.anchors", {"cells", "sizes", "squares", "ssd", "octaves", "listed"}, Kind::cells);
  if (kind == Kind::listed) {
    read_list(description);
    return;
  }
  const std::vector<Grid> grids = read_grids(description, model);
  origin_ = description.choice("detect.origin", {"middle", "corner", "centre"}, Origin::middle);
  const bool is_even = description.flag("detect.cell-spacing", "stride", "even");
  for (const Grid& grid : grids) {
    cells_.push_back(is_even ? scaled(input_, 1.0 / grid.columns, 1.0 / grid.rows)
                             : scaled({1, 1}, grid.stride, grid.stride));
  }
  sizes_ = read_sizes(description, kind, cells_, input_);
  for (const Grid& grid : grids)
    levels_.push_back(
        {grid, static_cast<int>(sizes_[levels_.size()].size()), empty() ? 0 : levels_.back().end()});
}

void Anchors::read_list(Description& description) {
  constexpr std::string_view kKey = "detect.anchor-boxes";
  if (!description.has(kKey)) description.refuse(kKey, "is needed for these anchors");
  const Numbers values = description.numbers(kKey, {});
  if (values.size() % 4 != 0 || std::ranges::min(values) < -1 || std::ranges::max(values) > 16)
    description.refuse(
        kKey, "must be centre x, centre y, width and height for each anchor, as fractions of the input");
  for (const double value : values)
    listed_.push_back(static_cast<float>(value) * (listed_.size() % 2 == 0 ? input_.width : input_.height));
  levels_ = {Level::line(std::ssize(values) / 4)};
}

Anchor Anchors::at(const Site& site) const {
  if (empty()) return {.input = input_};
  if (!listed_.empty()) {
    const float* box = &listed_[4 * site.cell];
    return {box[0], box[1], {box[2], box[3]}, {box[2], box[3]}, input_};
  }
  const auto place = [&](int64_t index, float side) {
    const float inset = origin_ == Origin::corner ? 0 : origin_ == Origin::middle ? side / 2 : (side - 1) / 2;
    return static_cast<float>(index) * side + inset;
  };
  const int columns = levels_[site.level].grid.columns;
  const Size cell = cells_[site.level];
  return {place(site.cell % columns, cell.width), place(site.cell / columns, cell.height),
          sizes_[site.level][site.anchor], cell, input_};
}

Units read_units(Description& description, std::string_view key, Units fallback, const Anchors& anchors,
                 Units last) {
  static constexpr std::array<std::string_view, 5> kNames{"pixels", "fraction", "cells", "anchors", "box"};
  const auto units = static_cast<Units>(description.choice(
      key, std::span(kNames).first(static_cast<size_t>(last) + 1), static_cast<size_t>(fallback)));
  if (units == Units::cells && !anchors.has_grid())
    description.refuse(key, "counts in cells, which needs detect.strides");
  if (units == Units::anchors && anchors.empty())
    description.refuse(key, "counts in anchors, which needs detect.anchors");
  return units;
}

Size size_of(Units units, const Anchor& anchor, Size box) {
  return std::array{Size{1, 1}, anchor.input, anchor.cell, anchor.size, box}[static_cast<size_t>(units)];
}

std::vector<double> read_by_level(Description& description, std::string_view key, double fallback,
                                  size_t levels) {
  Numbers values = description.numbers(key, {fallback});
  if (values.size() == 1) values = Numbers(levels, values[0]);
  if (values.size() != levels)
    description.refuse(key, fmt::format("has {} numbers, but needs one, or one for each of {} strides",
                                        values.size(), levels));
  return values;
}

}  // namespace sluice::dense
