#include "core/frame/plane_scaler.hpp"

#include <numeric>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/frame/plane_scaler.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::HWY_NAMESPACE {

void add_weighted(const float* line, float weight, size_t count, float* sums) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<float> floats;
  const size_t lanes = hn::Lanes(floats);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes)
    hn::StoreU(hn::MulAdd(hn::LoadU(floats, line + i), hn::Set(floats, weight), hn::LoadU(floats, sums + i)),
               floats, sums + i);
  for (; i < count; ++i) sums[i] += line[i] * weight;
}

}  // namespace sluice::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice {

HWY_EXPORT(add_weighted);

PlaneScaler::PlaneScaler(const PictureFilter& filter, ReadRow read)
    : filter_(filter),
      read_(std::move(read)),
      source_(filter.x.first.back() + filter.x.taps - filter.x.first.front()),
      lines_(filter.y.taps * filter.x.first.size()),
      held_(filter.y.taps, -1) {}

const float* PlaneScaler::scaled_across(int y) {
  const FilterTable& across = filter_.x;
  const size_t slot = y % held_.size();
  float* line = &lines_[slot * across.first.size()];
  if (std::exchange(held_[slot], y) == y) return line;
  const int left = across.first.front();
  read_(left, y, source_);
  const float* weights = across.weights.data();
  for (size_t x = 0; x < across.first.size(); ++x, weights += across.taps) {
    const float* values = &source_[across.first[x] - left];
    // The bicubic filter's four taps are spelled out, which is several times as fast.
    line[x] = across.taps == 4 ? (values[0] * weights[0] + values[1] * weights[1]) +
                                     (values[2] * weights[2] + values[3] * weights[3])
                               : std::inner_product(values, values + across.taps, weights, 0.0F);
  }
  return line;
}

void PlaneScaler::write_row(int index, float* values) {
  const size_t count = filter_.x.first.size();
  std::fill_n(values, count, 0.0F);
  for (int y = filter_.y.first[index]; const float weight : filter_.y.weights_of(index))
    HWY_DYNAMIC_DISPATCH(add_weighted)(scaled_across(y++), weight, count, values);
}

}  // namespace sluice
#endif
