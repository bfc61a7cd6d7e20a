#include "core/media/tracking/camera_motion.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

#include "core/frame/sample.hpp"
#include "core/media/tracking/boxes.hpp"

namespace sluice {
namespace {

constexpr int kLongSide = 160;  ///< the most cells along a thumbnail
constexpr int kCoarseness = 4;  ///< cells along one cell of the first search
constexpr int kBlock = 10;      ///< cells along a block that votes
/// Loops of this fixed length are ones that compilers turn into vector instructions.
constexpr int kRun = 16;
constexpr int kLeastBlocks = 6;
/// The blocks that agree on a shift must span this share of the width and of the height.
constexpr double kLeastSpan = 0.75;
constexpr double kReferenceSeconds = 1;
/// A mean `difference` that takes a good part of the picture to have changed.
constexpr float kMuchChange = 6;
/// After this long at rest, a camera may go unmeasured for a moment: the longer one if objects vouch for it.
constexpr double kSettlingSeconds = 1;
constexpr double kUnmeasuredSeconds = 0.19;
constexpr double kVouchedSeconds = 0.49;

/// A whole number of cells.
struct Offset {
  int x = 0;
  int y = 0;
};

size_t index_of(const Thumbnail& picture, int x, int y) {
  return static_cast<size_t>(y) * static_cast<size_t>(picture.columns) + static_cast<size_t>(x);
}

Thumbnail blank(int columns, int rows) {
  const size_t size = static_cast<size_t>(columns) * static_cast<size_t>(rows);
  return {columns, rows, std::vector<uint8_t>(size), std::vector<uint8_t>(size, 255)};
}

void add_row(std::vector<uint16_t>& sums, const uint8_t* row) {
  size_t x = 0;
  for (; x + kRun <= sums.size(); x += kRun) {
    std::array<uint8_t, kRun> run{};
    std::copy_n(row + x, kRun, run.begin());
    for (size_t i = 0; i < kRun; ++i) sums[x + i] += run[i];
  }
  for (; x < sums.size(); ++x) sums[x] += row[x];
}

/// Sets `count` values to what `value` gives for their indices. That may read the value which it replaces.
template <class Value, class Make>
void set_each(Value* values, size_t count, const Make& value) {
  size_t x = 0;
  for (; x + kRun <= count; x += kRun) {
    std::array<Value, kRun> run{};
    for (size_t i = 0; i < kRun; ++i) run[i] = static_cast<Value>(value(x + i));
    std::copy_n(run.begin(), kRun, values + x);
  }
  for (; x < count; ++x) values[x] = static_cast<Value>(value(x));
}

/// Adds four at a time, in the quarters of a word. Each quarter has room for 64 sums of four rows.
int total_of(const uint16_t* sums, int count) {
  uint64_t quarters = 0;
  int x = 0;
  for (uint64_t four = 0; x + 4 <= std::min(count, 256); x += 4, quarters += four)
    std::memcpy(&four, sums + x, sizeof four);
  constexpr uint64_t kEven = 0x0000FFFF0000FFFF;
  const uint64_t halves = (quarters & kEven) + ((quarters >> 16U) & kEven);
  return std::accumulate(sums + x, sums + count, static_cast<int>((halves + (halves >> 32U)) & 0xFFFFFFFFU));
}

/// Each cell is the mean of a few rows of `side` by `side` pixels of luma, or of green.
Thumbnail thumbnail_of(const Frame& frame, const CameraMotion::Rows& read) {
  const int side = read.period;
  const Component& luma = frame.components.at(read.component);
  const bool bytes = luma.word_bytes == 1 && luma.depth == 8;
  Thumbnail picture = blank(frame.width / side, frame.height / side);
  const auto rows = static_cast<int>(read.offsets.size());
  // Samples that are slow to read are read more sparsely.
  const int across = bytes && luma.pixel_stride == 1 ? side : rows;
  std::vector<ptrdiff_t> places;
  for (int i = 0; across != side && i < picture.columns * across; ++i)
    places.push_back(ptrdiff_t{i} * side / across * luma.pixel_stride);
  std::vector<uint16_t> sums(static_cast<size_t>(picture.columns) * static_cast<size_t>(across));
  for (int y = 0; y < picture.rows; ++y) {
    std::ranges::fill(sums, 0);
    for (const int offset : read.offsets) {
      const uint8_t* line = luma.data + (y * side + offset) * luma.row_stride;
      if (bytes && luma.pixel_stride == 1) {
        add_row(sums, line);
        continue;
      }
      for (size_t i = 0; i < sums.size(); ++i) {
        const uint8_t* word =
            line + (places.empty() ? static_cast<ptrdiff_t>(i) * luma.pixel_stride : places[i]);
        sums[i] += bytes ? *word : (read_sample(luma, word) << 8) >> luma.depth;
      }
    }
    const float scale = 1 / static_cast<float>(rows * across);
    set_each(&picture.cells[index_of(picture, 0, y)], static_cast<size_t>(picture.columns), [&](size_t x) {
      return static_cast<float>(total_of(sums.data() + x * static_cast<size_t>(across), across)) * scale;
    });
  }
  return picture;
}

/// Blurs by 1, 2, 1 each way. Without that, fine texture fits badly when the shift is not whole cells.
void blur(Thumbnail& picture) {
  const auto columns = static_cast<size_t>(picture.columns);
  for (const size_t step : {size_t{1}, columns}) {
    const std::vector<uint8_t> sharp = picture.cells;
    for (size_t row = 0; row < sharp.size(); row += columns) {
      if (step > 1 && (row == 0 || row + columns == sharp.size())) continue;
      const size_t border = step == 1 ? 1 : 0;
      const uint8_t* before = sharp.data() + row + border - step;
      set_each(&picture.cells[row + border], columns - 2 * border,
               [=](size_t i) { return (before[i] + 2 * before[i + step] + before[i + 2 * step] + 2) >> 2; });
    }
  }
}

void mask_out(Thumbnail& picture, const Box& box, int side) {
  if (!is_trackable(box)) return;
  const auto cell = [&](float pixels, int most) {
    return static_cast<int>(std::clamp(pixels / static_cast<float>(side), 0.0F, static_cast<float>(most)));
  };
  const auto pad = static_cast<float>(side);
  const int left = cell(box.x - pad, picture.columns);
  const int right = cell(box.x + box.w + 2 * pad, picture.columns);
  for (int y = cell(box.y - pad, picture.rows); y < cell(box.y + box.h + 2 * pad, picture.rows); ++y)
    std::fill_n(picture.background.data() + index_of(picture, left, y), right - left, 0);
}

/// Takes from each cell the mean of the background around it. A camera changes its exposure when something
/// bright comes by, and on shaded asphalt that would look like a shift.
void high_pass(Thumbnail& picture) {
  constexpr int kRadius = 6;
  constexpr size_t kWindow = 2 * kRadius + 1;
  const auto columns = static_cast<size_t>(picture.columns);
  // A summed-area table of the background, which goes on for a radius to either side. A cell adds its value
  // to the upper bits, and one to the low byte, which a window's count fits.
  const size_t stride = columns + kWindow;
  std::vector<uint32_t> table(stride * (static_cast<size_t>(picture.rows) + 1));
  const auto row_of = [&](int y) {
    return &table[static_cast<size_t>(std::clamp(y, 0, picture.rows)) * stride];
  };
  for (int y = 0; y < picture.rows; ++y) {
    const uint8_t* cells = &picture.cells[index_of(picture, 0, y)];
    const uint8_t* background = &picture.background[index_of(picture, 0, y)];
    const uint32_t* above = row_of(y) + kRadius + 1;
    uint32_t* sums = row_of(y + 1) + kRadius + 1;
    uint32_t sum = 0;
    for (size_t x = 0; x < columns; ++x) {
      sum += (cells[x] * 256U + 1) * (background[x] & 1U);
      sums[x] = above[x] + sum;
    }
    std::fill_n(sums + columns, kRadius, sums[columns - 1]);
  }
  for (int y = 0; y < picture.rows; ++y) {
    const uint32_t* top = row_of(y - kRadius);
    const uint32_t* bottom = row_of(y + kRadius + 1);
    uint8_t* cells = &picture.cells[index_of(picture, 0, y)];
    set_each(cells, columns, [=](size_t x) {
      const auto window = static_cast<int>(bottom[x + kWindow] - bottom[x] - top[x + kWindow] + top[x]);
      const int count = window & 255;
      const auto mean =
          static_cast<int>(static_cast<float>(window >> 8) / static_cast<float>(count + int{count == 0}));
      const int level = 128 + cells[x] - mean;
      return level < 0 ? 0 : level > 255 ? 255 : level;
    });
  }
}

Thumbnail downsampled(const Thumbnail& fine) {
  Thumbnail picture = blank(fine.columns / kCoarseness, fine.rows / kCoarseness);
  for (int y = 0; y < picture.rows; ++y) {
    for (int x = 0; x < picture.columns; ++x) {
      int sum = 0;
      for (int i = 0; i < kCoarseness * kCoarseness; ++i) {
        const size_t index =
            index_of(fine, x * kCoarseness + i % kCoarseness, y * kCoarseness + i / kCoarseness);
        sum += fine.cells[index];
        picture.background[index_of(picture, x, y)] &= fine.background[index];
      }
      picture.cells[index_of(picture, x, y)] = static_cast<uint8_t>(sum / (kCoarseness * kCoarseness));
    }
  }
  return picture;
}

/// The cells of the later picture that were in the earlier one, if the scene has moved by `by`.
Rect shared_part(const Thumbnail& picture, Offset by) {
  return {std::max(by.x, 0), std::max(by.y, 0), picture.columns - std::abs(by.x),
          picture.rows - std::abs(by.y)};
}

/// The mean difference over the background in `part` of the later picture. Large differences count no more
/// than middling ones, so that what moves by itself has little say. Infinite if under `least` of it is
/// background.
float difference(const Thumbnail& before, const Thumbnail& after, Offset by, const Rect& part, double least) {
  constexpr uint8_t kMostDifference = 24;
  unsigned sum = 0;
  unsigned count = 0;
  for (int y = part.y; y < part.y + part.height; ++y) {
    const size_t from = index_of(before, part.x - by.x, y - by.y);
    const size_t to = index_of(after, part.x, y);
    const uint8_t* a = before.cells.data() + from;
    const uint8_t* b = after.cells.data() + to;
    const uint8_t* a_counts = before.background.data() + from;
    const uint8_t* b_counts = after.background.data() + to;
    const auto add = [&](int first, auto length) {
      uint16_t run_sum = 0;
      uint16_t run_count = 0;
      for (int i = 0; i < length; ++i) {
        const ptrdiff_t x = ptrdiff_t{first} + i;
        const auto counts = static_cast<uint8_t>(a_counts[x] & b_counts[x]);
        const uint8_t one = a[x];
        const uint8_t other = b[x];
        const auto apart = static_cast<uint8_t>((one > other ? one : other) - (one > other ? other : one));
        run_sum += static_cast<uint8_t>((apart < kMostDifference ? apart : kMostDifference) & counts);
        run_count += static_cast<uint8_t>(counts & 1U);
      }
      sum += run_sum;
      count += run_count;
    };
    int x = 0;
    for (; x + kRun <= part.width; x += kRun) add(x, std::integral_constant<int, kRun>());
    add(x, part.width - x);
  }
  if (count == 0 || count < least * part.width * part.height) return std::numeric_limits<float>::infinity();
  return static_cast<float>(sum) / static_cast<float>(count);
}

float difference(const Thumbnail& before, const Thumbnail& after, Offset by) {
  return difference(before, after, by, shared_part(after, by), 0.1);
}

/// Of shifts that fit alike, as on a tiled floor, the shortest wins.
Offset best_offset(const Thumbnail& before, const Thumbnail& after, Offset around, Offset reach,
                   float length_cost) {
  Offset best = around;
  float least = std::numeric_limits<float>::infinity();
  for (int y = around.y - reach.y; y <= around.y + reach.y; ++y) {
    for (int x = around.x - reach.x; x <= around.x + reach.x; ++x) {
      const auto length = static_cast<float>(std::abs(x) + std::abs(y));
      const float cost = (difference(before, after, {x, y}) + 1) * (1 + length_cost * length);
      if (cost >= least) continue;
      least = cost;
      best = {x, y};
    }
  }
  return best;
}

/// To a fraction of a cell: the differences on either side of the best make a V.
Shift subpixel(const Thumbnail& before, const Thumbnail& after, Offset by) {
  const float best = difference(before, after, by);
  const auto fraction = [&](int x, int y) {
    const float back = difference(before, after, {by.x - x, by.y - y});
    const float on = difference(before, after, {by.x + x, by.y + y});
    const float value = (back - on) / (2 * (std::max(back, on) - best));
    return std::isfinite(value) ? std::clamp(value, -0.5F, 0.5F) : 0;
  };
  return {static_cast<float>(by.x) + fraction(1, 0), static_cast<float>(by.y) + fraction(0, 1)};
}

/// Whether the fit is plainly worse a little to either side. Along a kerb, any shift fits as well as another.
bool is_sharp(const Thumbnail& before, const Thumbnail& after, Offset by) {
  const float best = difference(before, after, by);
  const auto holds = [&](int x, int y) {
    return std::min(difference(before, after, {by.x - x, by.y - y}),
                    difference(before, after, {by.x + x, by.y + y})) > 1.15F * best;
  };
  return (by.x == 0 || holds(3, 0)) && (by.y == 0 || holds(0, 3));
}

struct Votes {
  int moved = 0;
  int stayed = 0;
  bool widespread = false;
};

/// Each block with enough texture says whether it has moved by `by` or stayed put.
Votes votes_on(const Thumbnail& before, const Thumbnail& after, Offset by) {
  const auto beats = [](float a, float b) { return a < 0.7F * b && b - a > 1; };
  const Rect part = shared_part(after, by);
  Votes votes;
  Offset first{part.x + part.width, part.y + part.height};
  Offset last;
  for (int y = part.y; y + kBlock <= part.y + part.height; y += kBlock) {
    for (int x = part.x; x + kBlock <= part.x + part.width; x += kBlock) {
      const float moved = difference(before, after, by, {x, y, kBlock, kBlock}, 0.5);
      const float stayed = difference(before, after, {}, {x, y, kBlock, kBlock}, 0.5);
      if (!std::isfinite(moved + stayed)) continue;
      if (beats(stayed, moved)) ++votes.stayed;
      if (!beats(moved, stayed)) continue;
      ++votes.moved;
      first = {std::min(first.x, x), std::min(first.y, y)};
      last = {std::max(last.x, x + kBlock), std::max(last.y, y + kBlock)};
    }
  }
  votes.widespread =
      last.x - first.x >= kLeastSpan * part.width && last.y - first.y >= kLeastSpan * part.height;
  return votes;
}

/// A jolt moves every box, so a few of them are enough to ask.
bool mostly_in_place(std::span<const Box> before, std::span<const Box> after) {
  constexpr size_t kMostAsked = 16;
  constexpr float kLeastOverlap = 0.75F;
  if (before.empty() || after.empty()) return before.size() == after.size();
  const std::span<const Box> asked = after.first(std::min(after.size(), kMostAsked));
  const auto stayed = std::ranges::count_if(asked, [&](const Box& box) {
    return std::ranges::any_of(before, [&](const Box& old) { return iou(old, box) >= kLeastOverlap; });
  });
  return 2 * stayed > std::ssize(asked);
}

}  // namespace

bool CameraMotion::is_due(std::span<const Box> detections, double seconds) {
  const bool can_wait =
      at_rest_since_ && measured_at_ - *at_rest_since_ >= kSettlingSeconds &&
      seconds - measured_at_ < (detections.empty() ? kUnmeasuredSeconds : kVouchedSeconds) &&
      mostly_in_place(measured_detections_, detections);
  if (!can_wait) measured_detections_.assign(detections.begin(), detections.end());
  return !can_wait;
}

CameraMotion::Rows CameraMotion::rows_read(const Frame& frame) {
  constexpr int kMostRows = 4;
  Rows read{frame.model == ColourModel::rgb ? 1U : 0U,
            std::max((std::max(frame.width, frame.height) + kLongSide - 1) / kLongSide, 1)};
  if (std::min(frame.width, frame.height) / read.period < 3 * kBlock) return read;
  const int rows = std::min(read.period, kMostRows);
  for (int row = 0; row < rows; ++row) read.offsets.push_back(row * read.period / rows);
  return read;
}

Shift CameraMotion::measure(const Frame& frame, std::span<const Box> objects, double seconds) {
  const Rows read = rows_read(frame);
  if (read.offsets.empty()) return {};
  const int side = read.period;
  Thumbnail picture = thumbnail_of(frame, read);
  blur(picture);
  for (const Box& box : objects) mask_out(picture, box, side);
  high_pass(picture);
  measured_at_ = seconds;
  const double at_rest_since = std::exchange(at_rest_since_, std::nullopt).value_or(seconds);
  const auto keep = [&] {
    reference_ = std::move(picture);
    reference_at_ = seconds;
    width_ = frame.width;
    height_ = frame.height;
  };
  if (frame.width != width_ || frame.height != height_) {
    keep();
    return {};
  }

  // Most frames end here: the picture fits far better where it was than one cell to either side.
  Offset by;
  const float unmoved = difference(reference_, picture, {});
  const auto is_worse = [&](Offset other) {
    return difference(reference_, picture, other) >= 1.2F * unmoved;
  };
  if (!is_worse({1, 0}) || !is_worse({-1, 0}) || !is_worse({0, 1}) || !is_worse({0, -1})) {
    const Thumbnail before = downsampled(reference_);
    by = best_offset(before, downsampled(picture), {}, {before.columns / 4, before.rows / 4}, 0.02F);
    by = best_offset(reference_, picture, {by.x * kCoarseness, by.y * kCoarseness}, {2, 2}, 0.001F);
  }
  if (by.x == 0 && by.y == 0) {
    const Shift creep = unmoved > kMuchChange ? subpixel(reference_, picture, by) : Shift{};
    passing_.reset();
    // The background stays put, and much changes in front of it.
    busy_ = unmoved > kMuchChange && std::isfinite(unmoved) && std::hypot(creep.x, creep.y) < 0.1F;
    if (unmoved <= kMuchChange) at_rest_since_ = at_rest_since;
    if (busy_ || seconds - reference_at_ >= kReferenceSeconds) keep();
    return {};
  }

  const Votes votes = votes_on(reference_, picture, by);
  const Shift shift = subpixel(reference_, picture, by);
  // An object that fills the picture looks like a pan. It is told apart by the earlier frames, in which
  // it moved over a background that stayed put.
  const bool goes_on =
      std::exchange(busy_, false) || (passing_ && shift.x * passing_->x + shift.y * passing_->y > 0);
  const bool divided = votes.moved >= kLeastBlocks && 4 * votes.stayed > votes.moved;
  const bool far = std::abs(by.x) + std::abs(by.y) > 1;
  passing_ = goes_on || (divided && votes.stayed >= kLeastBlocks) ? std::optional(shift) : std::nullopt;
  const bool believed = votes.moved >= kLeastBlocks && votes.widespread && !divided && !goes_on &&
                        is_sharp(reference_, picture, by);
  if (believed || far || seconds - reference_at_ >= kReferenceSeconds) keep();
  if (!believed) return {};
  return {shift.x * static_cast<float>(side), shift.y * static_cast<float>(side)};
}

}  // namespace sluice
