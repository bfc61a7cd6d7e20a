#include <algorithm>
#include <cstring>
#include <utility>

#include "devices/cpu/kernels/blocking.hpp"
#include "devices/cpu/kernels/filter.hpp"

// A convolution is a Gemm whose rows are output pixels and whose depth is the window's taps and channels.

namespace sluice::cpu {
namespace {

using host::divide_up;

constexpr int64_t kPatchBytes = 96 << 10;  // for as many rows as fit, and at least one
constexpr int64_t kMaxPatchBytes = int64_t{1} << 28;
constexpr int64_t kFirstLayerChannels = 4;  // so few that any input layout reads well

/// Nothing if the table has no row for those types.
std::optional<Filter> filter_of(const InstructionSet& isa, const Op& op, const Type& data,
                                const Type& weights) {
  const std::optional<GemmKernel> gemm = find_gemm(isa, data.element, weights.element);
  return gemm ? std::optional(Filter(*gemm, op, weights.shape)) : std::nullopt;
}

class Convolution {
 public:
  Convolution(const InstructionSet& isa, const Command& command)
      : filter_(*filter_of(isa, command.op, command.inputs[0].type, command.inputs[1].type)),
        in_size_(Axes::sizes(command.inputs[0].shape())),
        in_strides_(Axes::strides(command.inputs[0].strides())),
        result_(command, true),
        blocking_(filter_.panels, filter_.depth(), !result_.is_finished()),
        read_strides_(in_strides_),
        out_bytes_(static_cast<int64_t>(size_of(result_.formats.result))) {
    const Filter& f = filter_;
    if (f.padded()) {
      const int64_t width = f.x.span(result_.size.x);
      patch_rows_ =
          std::clamp<int64_t>(kPatchBytes / (width * f.channels * f.bytes * f.y.stride), 1, result_.size.y);
      // Small images take few tiles, each of which reads all the weights.
      if (result_.size.y * result_.size.x <= blocking_.rows) patch_rows_ = result_.size.y;
      const int64_t height = f.y.span(patch_rows_);
      patch_bytes_ = height * width * f.channels * f.bytes;
      const bool planar = f.bytes == sizeof(float) && (in_strides_.c != 1 || f.channels == 1);
      read_strides_ = planar ? Axes{0, height * width, width, 1} : Axes{0, 1, width * f.channels, f.channels};
    }
    offsets_ = f.offsets(read_strides_);
    image_offsets_ = f.offsets(in_strides_);
    window_strides_ = {f.y.span(1) * f.x.span(1) * f.channels, 1, f.x.span(1) * f.channels, f.channels};
    if (f.padded()) window_offsets_ = f.offsets(window_strides_);
  }

  void operator()(const Call& call) const {
    const Axes& size = result_.size;
    const simd::Panels& panels = filter_.panels;
    const int64_t pixels = size.y * size.x;
    if (!call.spans.empty()) return compute_spans(call);
    if (call.rows)
      return compute(call, 0, {0, panels.count}, {call.rows->begin * size.x, call.rows->end * size.x});
    const int threads =
        call.threads_for(size.n * pixels * filter_.groups * panels.vectors * (filter_.depth() / 2 + 4));
    share_gemm(threads, panels, size.n, pixels,
               [&](int64_t image, Interval some_panels, Interval some_pixels) {
                 compute(call, image, some_panels, some_pixels);
               });
  }

 private:
  /// Copies what some rows' windows cover, with the padding, so that the Gemm needs no edge cases.
  [[nodiscard]] const std::byte* padded_patch(const std::byte* image, Interval rows) const {
    const Filter& f = filter_;
    auto* patch = reinterpret_cast<std::byte*>(host::scratch(divide_up(patch_bytes_, sizeof(float))));
    const int zero = static_cast<int>(result_.formats.zero);
    const int64_t width = f.x.span(result_.size.x);
    const int64_t first = std::min(f.x.pad_before, width);
    const int64_t last = std::min(first + in_size_.x, width);
    const int64_t run = read_strides_.x * f.bytes;  // what lies together of one pixel
    const int64_t pixel = in_strides_.x * f.bytes;
    for (int64_t plane = 0; plane < f.channels / read_strides_.x; ++plane) {
      for (int64_t row = 0; row < f.y.span(rows.end - rows.begin); ++row) {
        std::byte* to = patch + read_strides_.offset({0, plane, row}) * f.bytes;
        const int64_t y = f.y.origin(rows.begin) + row;
        if (y < 0 || y >= in_size_.y) {
          std::memset(to, zero, width * run);
          continue;
        }
        std::memset(to, zero, first * run);
        std::memset(to + last * run, zero, (width - last) * run);
        const std::byte* from = image + in_strides_.offset({0, plane, y}) * f.bytes;
        if (pixel == run) {
          std::memcpy(to + first * run, from, (last - first) * run);
        } else {
          for (int64_t x = first; x < last; ++x, from += pixel) std::memcpy(to + x * run, from, run);
        }
      }
    }
    return patch;
  }

  void compute(const Call& call, int64_t image, Interval panels, Interval pixels) const {
    const Filter& f = filter_;
    const int64_t width = result_.size.x;
    for (int64_t group = 0; group < f.groups; ++group) {
      const std::byte* data = call.inputs[0] + in_strides_.offset({image, group * f.channels}) * f.bytes;
      if (!f.padded()) multiply(call, {image, group, data, 0}, panels, pixels);
      for (int64_t pixel = pixels.begin; f.padded() && pixel < pixels.end;) {
        const int64_t top = pixel / width;
        const int64_t left = divide_up(pixels.end, width) - top;
        const int64_t bottom = top + divide_up(left, divide_up(left, patch_rows_));
        const int64_t end = std::min(pixels.end, bottom * width);
        multiply(call, {image, group, padded_patch(data, {top, bottom}), top}, panels, {pixel, end});
        pixel = end;
      }
    }
  }

  struct InputPatch {
    int64_t image;
    int64_t group;
    const std::byte* data;
    int64_t top;  // the row whose first window begins there
  };

  /// Fills the Gemm's indirection buffer for `count` pixels from (y, x). `row` and `pixel` are strides in
  /// bytes.
  template <class Pointer, class Byte>
  void fill_pointers(Pointer* to, Byte* origin, int64_t row, int64_t pixel, int64_t y, int64_t x,
                     int64_t count) const {
    const int64_t width = result_.size.x;
    const bool joins = row == width * pixel;
    for (; count > 0; ++y, x = 0) {
      const int64_t run = joins ? count : std::min(count, width - x);
      Byte* at = origin + (y * row + x * pixel);
#pragma GCC unroll 4
      for (int64_t i = 0; i < run; ++i, at += pixel) *to++ = reinterpret_cast<Pointer>(at);
      count -= run;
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
            f.gemm.data != Element::f32 ? call.input(3) + channel : nullptr,
            result_.formats};
  }

  void multiply(const Call& call, const InputPatch& source, Interval panels, Interval pixels) const {
    const Filter& f = filter_;
    const int64_t channel = source.group * f.panels.columns;
    const simd::Gemm gemm = gemm_for(call, source.group, offsets_);
    RowPointers pointers;
    const Axes at{source.image, channel};
    for (int64_t pixel = pixels.begin, count = 0; pixel < pixels.end; pixel += count) {
      count = blocking_.next_rows(pixels.end - pixel);
      const int64_t y = pixel / result_.size.x;
      const int64_t x = pixel - y * result_.size.x;
      fill_pointers(pointers.in.data(), source.data, f.y.stride * read_strides_.y * f.bytes,
                    f.x.stride * read_strides_.x * f.bytes, y - source.top, x, count);
      fill_pointers(pointers.out.data(), call.outputs[0] + result_.strides.offset(at) * out_bytes_,
                    result_.strides.y * out_bytes_, result_.strides.x * out_bytes_, y, x, count);
      if (result_.addend) {
        const Axes& of = result_.addend_strides;
        fill_pointers(pointers.addends.data(),
                      reinterpret_cast<const std::byte*>(call.input(*result_.addend) + of.offset(at)),
                      4 * of.y, 4 * of.x, y, x, count);
      }
      for (int64_t panel = panels.begin; panel < panels.end; panel += blocking_.panels) {
        const Interval some{panel, std::min(panel + blocking_.panels, panels.end)};
        f.gemm.run(gemm, some, pointers.first(count, result_.addend.has_value()));
        if (result_.is_finished()) continue;
        result_.finish(
            call, source.image,
            {channel + f.panels.first_column(some.begin), channel + f.panels.first_column(some.end)},
            {pixel, pixel + count});
      }
    }
  }

  /// Rows of a Gemm that are collected one by one.
  struct RowBatch : RowPointers {
    static_assert(host::kMaxSpanPixels <= Blocking::kMaxRows);
    int64_t count = 0;
  };

  void multiply(const simd::Gemm& gemm, RowBatch& batch) const {
    const simd::GemmRows rows = batch.first(std::exchange(batch.count, 0), result_.addend.has_value());
    if (rows.count > 0) filter_.gemm.run(gemm, {0, gemm.panels.count}, rows);
  }

  /// Windows that lie inside the image are read in place; the others are copied, with their padding.
  void compute_spans(const Call& call) const {
    const Filter& f = filter_;
    const int64_t window_bytes = window_strides_.n * f.bytes;
    const int64_t most_windows = std::clamp<int64_t>(kPatchBytes / window_bytes, 1, host::kMaxSpanPixels);
    auto* windows = reinterpret_cast<std::byte*>(host::scratch(divide_up(most_windows * window_bytes, 4)));
    const int64_t in_step = (call.chained ? f.channels : f.x.stride * in_strides_.x) * f.bytes;
    const int64_t out_step = result_.size.c * out_bytes_;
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
        const int64_t last_left =
            corner.y >= 0 && corner.y + f.y.span(1) <= in_size_.y ? in_size_.x - f.x.span(1) : -1;
        for (int64_t i = 0; i < span.count; ++i, ++done) {
          const int64_t left = corner.x + i * f.x.stride;
          RowBatch& rows = left >= 0 && left <= last_left ? inner : edge;
          rows.in[rows.count] = &rows == &inner
                                    ? data + (first + i * in_step)
                                    : copy_window(data, corner.y, left, windows + edge.count * window_bytes);
          rows.out[rows.count] = call.outputs[0] + channel * out_bytes_ + done * out_step;
          if (result_.addend) {
            rows.addends[rows.count] =
                call.input(*result_.addend) + result_.addend_strides.offset({0, channel, span.y, span.x + i});
          }
          ++rows.count;
          if (edge.count == most_windows) multiply(padded, edge);
        }
      }
      multiply(padded, edge);
      multiply(gemm_for(call, group, image_offsets_), inner);
    }
    if (!result_.is_finished()) result_.finish_spans(call, done);
  }

  const std::byte* copy_window(const std::byte* image, int64_t top, int64_t left, std::byte* window) const {
    const Filter& f = filter_;
    for (int64_t y = 0; y < f.y.span(1); y += f.y.dilation) {
      for (int64_t x = 0; x < f.x.span(1); x += f.x.dilation) {
        std::byte* to = window + window_strides_.offset({0, 0, y, x}) * f.bytes;
        if (top + y < 0 || top + y >= in_size_.y || left + x < 0 || left + x >= in_size_.x) {
          std::memset(to, static_cast<int>(result_.formats.zero), f.channels * f.bytes);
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
  Axes read_strides_;  // of the input, or of the padded patch
  int64_t out_bytes_;
  int64_t patch_rows_ = 0;  // of the result
  int64_t patch_bytes_ = 0;
  std::vector<int32_t> offsets_;
  // For spans: in the image itself, and in a copy of one window.
  std::vector<int32_t> image_offsets_;
  Axes window_strides_;
  std::vector<int32_t> window_offsets_;
};

std::optional<Ports> accept(const InstructionSet& isa, const Site& site) {
  if (tunable_conv(site) == nullptr) return std::nullopt;
  const Type& data = site.operands[0].type;
  const std::optional<Filter> filter = filter_of(isa, site.op, data, site.operands[1].type);
  if (!filter || !filter->fills_words()) return std::nullopt;
  const Filter& f = *filter;
  const Axes size = Axes::sizes(site.results[0].shape);
  const int64_t most_rows = std::min(size.y, std::max(kPatchBytes / f.y.stride, Blocking::kMaxRows));
  const int64_t patch_height = f.y.span(size.x > Blocking::kMaxRows ? 1 : most_rows);
  if (f.padded() && patch_height > kMaxPatchBytes / f.x.span(size.x) / f.channels / f.bytes)
    return std::nullopt;

  const Port input = f.joins_taps() ? Port{{std::ssize(data.shape) - 1, 1}}
                     : f.bytes == 4 && data.shape[1] <= kFirstLayerChannels ? Port{}
                                                                            : kChannelsLast;
  return conv_ports(site, input, f.groups * f.group_floats());
}

Tensor pack(const InstructionSet& isa, const Site& site, size_t operand) {
  return filter_of(isa, site.op, site.operands[0].type, site.operands[operand].type)->pack(site);
}

}  // namespace

Kernel conv_kernel(const InstructionSet& isa) {
  return kernel_for<Convolution>(isa, "conv", accept, pack, host::Rows::in_ranges);
}

}  // namespace sluice::cpu
