#include <algorithm>
#include <cstring>
#include <utility>

#include "devices/cpu/kernels/blocking.hpp"
#include "devices/cpu/kernels/patch.hpp"

// A convolution is a Gemm whose rows are output pixels and whose depth is the window's taps and channels.

namespace sluice::cpu {
namespace {

using host::divide_up;

constexpr int64_t kWindowsBytes = 96 << 10;  // for as many copies of windows as fit, and at least one
constexpr int64_t kFirstLayerChannels = 4;   // so few that any input layout reads well

class Convolution {
 public:
  Convolution(const InstructionSet& isa, const Command& command)
      : filter_(Filter::of(isa, command.op, command.inputs[0].type.element, command.inputs[1].type).value()),
        in_size_(Axes::sizes(command.inputs[0].shape())),
        in_strides_(Axes::strides(command.inputs[0].strides())),
        result_(command, true, sums_of(filter_.gemm.weights)),
        blocking_(filter_.gemm, filter_.panels, filter_.depth(), !result_.is_finished()),
        fits_steps_(!filter_.steps.overruns() &&
                    (!filter_.joins_taps || in_strides_.x == filter_.channels || in_size_.x == 1)),
        image_offsets_(filter_.offsets(in_strides_)) {
    const Filter& f = filter_;
    window_strides_ = {f.y.span(1) * f.x.span(1) * f.channels, 1, f.x.span(1) * f.channels, f.channels};
    if (!f.padded() && fits_steps_) return;
    // Small images take few tiles, each of which reads all the weights.
    patch_.emplace(f, in_size_, in_strides_, result_.size, blocking_.rows);
    window_offsets_ = f.offsets(window_strides_);
  }

  void operator()(const Call& call) const {
    const Axes& size = result_.size;
    const simd::Panels& panels = filter_.panels;
    const int64_t pixels = size.y * size.x;
    if (!call.spans.empty()) return compute_spans(call);
    if (call.rows)
      return compute(call, 0, {0, panels.count}, {call.rows->begin * size.x, call.rows->end * size.x});
    const int64_t cycles = filter_.depth() / (filter_.gemm.uses_tiles() ? 8 : 2) + 4;  // for a vector
    const int threads = call.threads_for(size.n * pixels * filter_.groups * panels.vectors * cycles);
    share_gemm(threads, filter_.gemm, panels, size.n, pixels,
               [&](int64_t image, Interval some_panels, Interval some_pixels) {
                 compute(call, image, some_panels, some_pixels);
               });
  }

 private:
  void compute(const Call& call, int64_t image, Interval panels, Interval pixels) const {
    const Filter& f = filter_;
    const int64_t width = result_.size.x;
    // After the patch there is room for one pixel of results that are thrown away.
    float* memory = patch_ ? host::scratch(patch_->floats() + f.panels.columns) : nullptr;
    auto* patch = reinterpret_cast<std::byte*>(memory);
    for (int64_t group = 0; group < f.groups; ++group) {
      const std::byte* data = call.inputs[0] + in_strides_.offset({image, group * f.channels}) * f.bytes;
      if (!patch_) multiply(call, {image, group, data, 0}, panels, pixels);
      for (int64_t pixel = pixels.begin; patch_ && pixel < pixels.end;) {
        const int64_t top = pixel / width;
        const int64_t left = divide_up(pixels.end, width) - top;
        const int64_t bottom = top + divide_up(left, divide_up(left, patch_->rows()));
        const int64_t end = std::min(pixels.end, bottom * width);
        patch_->fill(patch, data, {top, bottom}, padding_of(call, f.gemm.data));
        const InputPatch source{image, group, patch, top};
        patch_->flat_width() > 0 ? multiply_flat(call, source, *patch_, panels, {pixel, end})
                                 : multiply(call, source, panels, {pixel, end});
        pixel = end;
      }
    }
  }

  [[nodiscard]] bool adds() const { return !result_.chain && !result_.extras.empty(); }

  struct InputPatch {
    int64_t image;
    int64_t group;
    const std::byte* data;
    int64_t top;  // the row whose first window begins there
  };

  /// Fills the Gemm's indirection buffer for `count` pixels from (y, x). `row` and `pixel` are strides in
  /// bytes.
  void fill_pointers(simd::RowList& list, const std::byte* origin, int64_t row, int64_t pixel, int64_t y,
                     int64_t x, int64_t count) const {
    const int64_t width = result_.size.x;
    if (width == 1) pixel = row;
    const bool joins = row == width * pixel;
    for (int64_t done = 0; done < count; ++y, x = 0) {
      const int64_t run = joins ? count : std::min(count - done, width - x);
      simd::fill_rows(&list[done], origin + (y * row + x * pixel), pixel, run);
      done += run;
    }
  }

  [[nodiscard]] simd::Gemm gemm_for(const Call& call, int64_t group, std::span<const int32_t> offsets) const {
    const Filter& f = filter_;
    const int64_t channel = group * f.panels.columns;
    return {f.panels,
            offsets,
            call.input(1) + group * f.group_floats(),
            call.input(2) + channel,
            result_.clamp,
            result_.chain ? call.input(ops::NarrowConv::kScales) + channel : nullptr,
            result_.chain ? &*result_.chain : nullptr,
            f.steps.words};
  }

  void multiply(const Call& call, const InputPatch& source, Interval panels, Interval pixels) const {
    const Filter& f = filter_;
    const int64_t channel = source.group * f.panels.columns;
    const simd::Gemm gemm = gemm_for(call, source.group, patch_ ? patch_->offsets() : image_offsets_);
    const int64_t next_row = patch_ ? patch_->next_row() : f.y.stride * in_strides_.y * f.bytes;
    const int64_t next_pixel = patch_ ? patch_->next_pixel() : f.x.stride * in_strides_.x * f.bytes;
    RowPointers pointers;
    const Axes at{source.image, channel};
    for (int64_t pixel = pixels.begin, count = 0; pixel < pixels.end; pixel += count) {
      count = blocking_.next_rows(pixels.end - pixel);
      const int64_t y = pixel / result_.size.x;
      const int64_t x = pixel - y * result_.size.x;
      fill_pointers(pointers.in, source.data, next_row, next_pixel, y - source.top, x, count);
      fill_pointers(pointers.out, call.outputs[0] + result_.strides.offset(at) * result_.bytes,
                    result_.strides.y * result_.bytes, result_.strides.x * result_.bytes, y, x, count);
      for (simd::RowList* list = pointers.extras.data(); const auto& [operand, of] : result_.extras)
        fill_pointers(*list++, call.inputs[operand] + of.offset(at), of.y, of.x, y, x, count);
      for (int64_t panel = panels.begin; panel < panels.end; panel += blocking_.panels) {
        const Interval some{panel, std::min(panel + blocking_.panels, panels.end)};
        f.gemm.run(gemm, some, pointers.first(count, adds()));
        if (result_.is_finished()) continue;
        result_.finish(
            call, source.image,
            {channel + f.panels.first_column(some.begin), channel + f.panels.first_column(some.end)},
            {pixel, pixel + count});
      }
    }
  }

  /// Takes every position of the patch from the first pixel to the last, and on to a whole tile.
  void multiply_flat(const Call& call, const InputPatch& source, const Patch& patch, Interval panels,
                     Interval pixels) const {
    const Filter& f = filter_;
    const simd::Gemm gemm = gemm_for(call, source.group, patch.offsets());
    const int64_t width = result_.size.x;
    const int64_t pitch = patch.flat_width();
    const auto position_of = [&](int64_t pixel) {
      return (pixel / width - source.top) * pitch + pixel % width;
    };
    const int64_t first = position_of(pixels.begin);
    const int64_t last = position_of(pixels.end - 1);
    const int64_t end = first + divide_up(last + 1 - first, Patch::kTileRows) * Patch::kTileRows;
    const std::byte* nowhere = source.data + patch.floats() * sizeof(float);
    const Axes out_strides = result_.strides.times(result_.bytes);
    RowPointers pointers;
    for (int64_t position = first, count = 0; position < end; position += count) {
      count = blocking_.next_rows(end - position);
      simd::fill_rows(pointers.in.data(), source.data + position * patch.next_pixel(), patch.next_pixel(),
                      count);
      for (int64_t done = 0, run = 0; done < count; done += run) {
        const int64_t next = position + done;
        const bool is_kept = next <= last && next % pitch < width;
        run = std::min(count - done,
                       is_kept ? std::min(width - next % pitch, last + 1 - next) : pitch - next % pitch);
        Axes at{source.image, source.group * f.panels.columns};
        if (is_kept) std::tie(at.y, at.x) = std::pair(source.top + next / pitch, next % pitch);
        simd::fill_rows(&pointers.out[done], is_kept ? call.outputs[0] + out_strides.offset(at) : nowhere,
                        is_kept ? out_strides.x : 0, run);
        for (simd::RowList* list = pointers.extras.data(); const auto& [operand, of] : result_.extras) {
          const Axes read = is_kept ? at : Axes{at.n, at.c, pixels.begin / width, pixels.begin % width};
          simd::fill_rows(&(*list++)[done], call.inputs[operand] + of.offset(read), is_kept ? of.x : 0, run);
        }
      }
      f.gemm.run(gemm, panels, pointers.first(count));
    }
  }

  /// Rows of a Gemm that are collected one by one.
  struct RowBatch : RowPointers {
    static_assert(host::kMaxSpanPixels <= Blocking::kMaxRows);
    int64_t count = 0;
  };

  void multiply(const simd::Gemm& gemm, RowBatch& batch) const {
    const simd::GemmRows rows = batch.first(std::exchange(batch.count, 0), adds());
    if (rows.count > 0) filter_.gemm.run(gemm, {0, gemm.panels.count}, rows);
  }

  /// Windows that lie inside the image are read in place; the others are copied, with their padding.
  void compute_spans(const Call& call) const {
    const Filter& f = filter_;
    const int64_t window_bytes = window_strides_.n * f.bytes + (f.steps.overruns() ? 4 : 0);
    const uint8_t zero = padding_of(call, f.gemm.data);
    const int64_t most_windows = std::clamp<int64_t>(kWindowsBytes / window_bytes, 1, host::kMaxSpanPixels);
    auto* windows = reinterpret_cast<std::byte*>(host::scratch(divide_up(most_windows * window_bytes, 4)));
    const int64_t in_step = (call.chained ? f.channels : f.x.stride * in_strides_.x) * f.bytes;
    const int64_t out_step = result_.size.c * result_.bytes;
    RowBatch inner;
    RowBatch edge;
    int64_t done = 0;
    for (int64_t group = 0; group < f.groups; ++group) {
      const std::byte* data = call.inputs[0] + group * f.channels * in_strides_.c * f.bytes;
      const int64_t channel = group * f.panels.columns;
      const simd::Gemm padded = gemm_for(call, group, window_offsets_);
      done = 0;
      for (const host::Span& span : call.spans) {
        const Axes corner{0, 0, f.y.origin(span.y), f.x.origin(span.x)};
        const int64_t first = call.chained ? done * in_step : in_strides_.offset(corner) * f.bytes;
        const int64_t last_left = fits_steps_ && corner.y >= 0 && corner.y + f.y.span(1) <= in_size_.y
                                      ? in_size_.x - f.x.span(1)
                                      : -1;
        for (int64_t i = 0; i < span.count; ++i, ++done) {
          const int64_t left = corner.x + i * f.x.stride;
          RowBatch& rows = left >= 0 && left <= last_left ? inner : edge;
          rows.in[rows.count] =
              &rows == &inner ? data + (first + i * in_step)
                              : copy_window(data, corner.y, left, zero, windows + edge.count * window_bytes);
          rows.out[rows.count] = call.outputs[0] + channel * result_.bytes + done * out_step;
          for (simd::RowList* list = rows.extras.data(); const auto& [operand, of] : result_.extras)
            (*list++)[rows.count] = call.inputs[operand] + of.offset({0, channel, span.y, span.x + i});
          ++rows.count;
          if (edge.count == most_windows) multiply(padded, edge);
        }
      }
      multiply(padded, edge);
      multiply(gemm_for(call, group, image_offsets_), inner);
    }
    if (!result_.is_finished()) result_.finish_spans(call, done);
  }

  const std::byte* copy_window(const std::byte* image, int64_t top, int64_t left, uint8_t zero,
                               std::byte* window) const {
    const Filter& f = filter_;
    if (f.steps.overruns()) std::memset(window, 0, window_strides_.n * f.bytes + 4);
    for (int64_t y = 0; y < f.y.span(1); y += f.y.dilation) {
      for (int64_t x = 0; x < f.x.span(1); x += f.x.dilation) {
        std::byte* to = window + window_strides_.offset({0, 0, y, x}) * f.bytes;
        if (top + y < 0 || top + y >= in_size_.y || left + x < 0 || left + x >= in_size_.x) {
          std::memset(to, zero, f.channels * f.bytes);
          continue;
        }
        const std::byte* from = image + in_strides_.offset({0, 0, top + y, left + x}) * f.bytes;
        if (in_strides_.c == 1 || f.channels == 1) {
          std::memcpy(to, from, f.channels * f.bytes);
        } else {  // only f32 is ever planar
          for (int64_t c = 0; c < f.channels; ++c) std::memcpy(to + 4 * c, from + 4 * c * in_strides_.c, 4);
        }
      }
    }
    return window;
  }

  Filter filter_;
  Axes in_size_;
  Axes in_strides_;
  ImageResult result_;
  Blocking blocking_;
  bool fits_steps_;  // steps can read the image itself
  std::vector<int32_t> image_offsets_;
  std::optional<Patch> patch_;
  // For spans, of a copy of one window.
  Axes window_strides_;
  std::vector<int32_t> window_offsets_;
};

std::optional<Ports> accept(const InstructionSet& isa, const Site& site) {
  if (tunable_conv(site) == nullptr) return std::nullopt;
  const Type& data = site.operands[0].type;
  const std::optional<Filter> filter = Filter::of(isa, site.op, data.element, site.operands[1].type);
  if (!filter) return std::nullopt;
  const Filter& f = *filter;
  // A layer in f32 among narrow ones has its conversions to pay for.
  constexpr double kConversions = 1.15;
  if (data.element != Element::f32 &&
      (f.gemm.gain < 1 || winograd_gain(isa, site) > kConversions * f.gemm.gain))
    return std::nullopt;
  if ((f.padded() || f.joins_taps) && !Patch::fits(f, Axes::sizes(site.results[0].shape)))
    return std::nullopt;

  const Port input = f.joins_taps && f.channels < kFirstLayerChannels ? Port{{std::ssize(data.shape) - 1, 1}}
                     : f.bytes == 4 && data.shape[1] <= kFirstLayerChannels ? Port{}
                                                                            : kChannelsLast;
  return conv_ports(site, input, f.groups * f.group_floats());
}

Tensor pack(const InstructionSet& isa, const Site& site, size_t operand) {
  const Tensor& weights = site.operands[operand].constant;
  return Filter::of(isa, site.op, site.operands[0].type.element, weights.type()).value().pack(weights);
}

}  // namespace

Kernel conv_kernel(const InstructionSet& isa) {
  return kernel_for<Convolution>(isa, "conv", accept, pack, host::Rows::in_ranges);
}

}  // namespace sluice::cpu
