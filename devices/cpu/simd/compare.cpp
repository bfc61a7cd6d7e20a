#include "devices/cpu/simd/compare.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/compare.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/elements-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE float total(Vec lanes) { return hn::GetLane(hn::SumOfLanes(Tag(), lanes)); }

/// Calls `visit(pixel, fresh, kept)` for each of the offer's pixels.
template <class T, class Visit>
HWY_INLINE void each_pixel(const Offer& offer, const Visit& visit) {
  const int64_t channels = offer.channels;
  const int64_t step = offer.pixel;
  const auto* fresh = static_cast<const T*>(offer.fresh);
  int64_t pixel = 0;
  for (const host::Span span : offer.spans) {
    T* kept = static_cast<T*>(offer.kept) + span.y * offer.row + span.x * step;
    for (int32_t i = 0; i < span.count; ++i, fresh += channels, kept += step) visit(pixel++, fresh, kept);
  }
}

/// All pixels are judged before any is taken: with no branch to mispredict, the cache's misses overlap.
template <class T>
Moments take_changed_as(const Offer& offer) {
  const int64_t part = offer.channels % kLanes;
  const int64_t whole = offer.channels - part;
  const float* const limits = offer.limits;
  uint8_t* const taken = offer.taken;
  each_pixel<T>(offer, [&](int64_t pixel, const T* fresh, const T* kept) HWY_ATTR {
    taken[pixel] = 1;
    if (limits == nullptr) return;
    Vec distance = splat(0);
    const auto add = [&](Vec change) HWY_ATTR { distance = hn::MulAdd(change, change, distance); };
    for (int64_t c = 0; c < whole; c += kLanes) add(load(fresh + c) - load(kept + c));
    if (part != 0) add(load_part(fresh + whole, part) - load_part(kept + whole, part));
    taken[pixel] = total(distance) <= limits[pixel] ? 0 : 1;  // always if it is NaN
  });

  Vec sum = splat(0);
  Vec squares = splat(0);
  each_pixel<T>(offer, [&](int64_t pixel, const T* fresh, T* kept) HWY_ATTR {
    if (taken[pixel] == 0) return;
    Vec added = splat(0);
    Vec added_squares = splat(0);
    const auto add = [&](Vec now, Vec before) HWY_ATTR {
      added = added + (now - before);
      added_squares = hn::MulAdd(now - before, now + before, added_squares);
    };
    for (int64_t c = 0; c < whole; c += kLanes) {
      const Vec now = load(fresh + c);
      add(now, limits != nullptr ? load(kept + c) : splat(0));
      if constexpr (sizeof(T) == 4) store(now, kept + c);
    }
    if (part != 0) {
      const Vec now = load_part(fresh + whole, part);
      add(now, limits != nullptr ? load_part(kept + whole, part) : splat(0));
      if constexpr (sizeof(T) == 4) store_part(now, kept + whole, part);
    }
    if constexpr (sizeof(T) < 4) std::memcpy(kept, fresh, (whole + part) * sizeof(T));
    sum = sum + added;
    squares = squares + added_squares;
  });
  return {total(sum), total(squares)};
}

}  // namespace

Moments take_changed(const Offer& offer) {
  if (offer.element == Element::bf16) return take_changed_as<Bf16>(offer);
  if (offer.element == Element::f16) return take_changed_as<F16>(offer);
  return offer.element == Element::u8 ? take_changed_as<uint8_t>(offer) : take_changed_as<float>(offer);
}

void compare_columns(In fresh, In kept, Extent extent, float scale, float* squares, float* drifts) {
  for (int64_t x = 0; x < extent.columns; x += kLanes) {
    const int64_t lanes = HWY_MIN(kLanes, extent.columns - x);
    const auto get = [&](const float* row)
                         HWY_ATTR { return lanes == kLanes ? load(row + x) : load_part(row + x, lanes); };
    Vec square = get(squares);
    Vec drift = splat(0);
    for (int64_t y = 0; y < extent.rows; ++y) {
      const Vec change = (get(fresh.data + y * fresh.row) - get(kept.data + y * kept.row)) * splat(scale);
      square = hn::MulAdd(change, change, square);
      drift = drift + change;
    }
    store_part(square, squares + x, lanes);
    store_part(hn::MulAdd(drift, drift, get(drifts)), drifts + x, lanes);
  }
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(take_changed)
SLUICE_DISPATCH(compare_columns)
#endif
