#include "devices/cpu/changes/picture.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/base/error.hpp"
#include "devices/cpu/kernels/sampler.hpp"
#include "devices/cpu/simd/compare.hpp"
#include "devices/host/loop_nest.hpp"
#include "devices/host/parallel.hpp"

namespace sluice::cpu::changes {
namespace {

constexpr int64_t kCell = Changes::kCell;
constexpr int64_t kStripCells = 4;  // sampled at a time

// A cell has changed when the RMS of its difference, in levels of 255, is over kLevels * sqrt(tolerance). The
// means of its columns are tested too, against a lower limit, since averaging cancels most noise.
constexpr float kLevels = 27;
constexpr float kMeanLevels = 10;

constexpr int64_t kMotionRadius = 2;  // cells
constexpr float kCutLevels = 40;      // an RMS above this in over half the cells is a scene cut

constexpr float kNoiseMargin = 2;

enum CellState : uint8_t { kUnchanged, kChanged, kSceneCut };

}  // namespace

PictureGate::PictureGate(const Command& command)
    : sample_(command.op.as<ops::Sample>()),
      strides_(command.outputs[0].strides()),
      cells_{Changes::cells(sample_->height), Changes::cells(sample_->width)} {}

void PictureGate::update(const Sampling& sampling, std::byte* picture, int threads, Changes& changes,
                         Spans& changed) {
  tolerance_scale_ = changes.tolerance_scale;
  if (tolerance_scale_.empty()) tolerance_scale_.assign(cells_.count(), 1);
  require(std::ssize(tolerance_scale_) == cells_.count() && changes.revisit.size() <= tolerance_scale_.size(),
          "a map does not fit the picture");
  changes.motion.assign(cells_.count(), 0);
  changes_.assign(cells_.count(), -1);
  taken_.assign(cells_.count(), kUnchanged);
  changed.clear();

  const SampleTarget kept{reinterpret_cast<float*>(picture), strides_[1], strides_[2]};
  const PictureMap map = picture_map(sampling);
  const Interval down = (map.swap_axes ? map.x : map.y).covered({0, sample_->height});
  const Interval across = (map.swap_axes ? map.y : map.x).covered({0, sample_->width});
  if (!changes.afresh && down.begin < down.end) {
    const Interval rows{down.begin / kCell, Changes::cells(down.end)};
    host::parallel(
        threads, host::divide_up(rows.end - rows.begin, kStripCells), [&](int64_t begin, int64_t end) {
          for (int64_t y = rows.begin + begin * kStripCells; begin < end; ++begin, y += kStripCells)
            compare(sampling, kept, {y, std::min(y + kStripCells, rows.end)}, changes);
        });
    // On a fixed camera most cells differ by noise alone, so the 67th percentile estimates the noise floor.
    std::erase(changes_, -1);
    const auto middle = changes_.begin() + std::ssize(changes_) * 2 / 3;
    std::ranges::nth_element(changes_, middle);
    changes.noise = kNoiseMargin * *middle;
    const int64_t covered = (rows.end - rows.begin) * Changes::cells(across.end - across.begin);
    changes.afresh = 2 * std::ranges::count(taken_, kSceneCut) > covered;
  }
  if (changes.afresh) return cpu::sample_frame(*sample_, sampling, kept, {0, sample_->height});

  for (int32_t y = 0, cell = 0; y < cells_.rows; ++y) {
    for (int32_t x = 0; x < cells_.columns; ++x, ++cell) {
      if (taken_[cell] == kUnchanged) continue;
      append(changed, {y, x, 1});
      if (changes.motion[cell] > 1) tighten_around(y, x, changes.tolerance_scale_near_motion);
    }
  }
}

void PictureGate::tighten_around(int64_t y, int64_t x, float tolerance_scale) {
  for (int64_t row = std::max<int64_t>(y - kMotionRadius, 0);
       row < std::min(y + kMotionRadius + 1, cells_.rows); ++row) {
    for (int64_t column = std::max<int64_t>(x - kMotionRadius, 0);
         column < std::min(x + kMotionRadius + 1, cells_.columns); ++column) {
      float& cell = tolerance_scale_[row * cells_.columns + column];
      cell = std::min(cell, tolerance_scale);
    }
  }
}

void PictureGate::compare(const Sampling& sampling, const SampleTarget& kept, Interval cell_rows,
                          Changes& changes) {
  const int64_t width = sample_->width;
  const int64_t channels = sample_->channels();
  const Interval rows{cell_rows.begin * kCell, std::min(cell_rows.end * kCell, sample_->height)};
  const int64_t plane = kStripCells * kCell * width;
  float* fresh = host::scratch(channels * plane + 2 * width, host::ScratchUser::band);
  float* squares = fresh + channels * plane;
  float* sums = squares + width;
  // The sampler counts rows from the top of the picture.
  cpu::sample_frame(*sample_, sampling, {fresh - rows.begin * width, plane, width}, rows);

  for (int64_t y = cell_rows.begin; y < cell_rows.end; ++y) {
    const int64_t height = std::min(kCell, rows.end - y * kCell);
    const auto now = [&](int64_t c) { return fresh + c * plane + (y * kCell - rows.begin) * width; };
    const auto before = [&](int64_t c) {
      return kept.data + c * kept.channel_stride + y * kCell * kept.row_stride;
    };
    std::fill_n(squares, 2 * width, 0.0F);
    for (int64_t c = 0; c < channels; ++c)
      simd::compare_columns({now(c), width}, {before(c), kept.row_stride}, {height, width},
                            1 / sample_->scale[c], squares, sums);

    for (int64_t left = 0, cell = y * cells_.columns; left < width; left += kCell, ++cell) {
      const int64_t columns = std::min(kCell, width - left);
      const auto count = static_cast<float>(channels * height * columns);
      const float square = std::reduce(squares + left, squares + left + columns) / count;
      const float mean_square =
          std::reduce(sums + left, sums + left + columns) / (count * static_cast<float>(height));
      const float change = std::max(square / (kLevels * kLevels), mean_square / (kMeanLevels * kMeanLevels));
      changes_[cell] = change;
      const float noise = tolerance_scale_[cell] > changes.tolerance_scale_into_noise
                              ? std::min(changes.noise, changes.tolerance)
                              : 0;
      if (change <= std::max(changes.tolerance * tolerance_scale_[cell], noise)) continue;
      changes.motion[cell] = std::sqrt(change / changes.tolerance);
      taken_[cell] = square > kCutLevels * kCutLevels ? kSceneCut : kChanged;
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t row = 0; row < height; ++row) {
          const float* from = now(c) + row * width + left;
          float* to = before(c) + row * kept.row_stride + left;
          columns == kCell ? std::memcpy(to, from, kCell * sizeof(float))
                           : std::memcpy(to, from, columns * sizeof(float));
        }
      }
    }
  }
}

}  // namespace sluice::cpu::changes
