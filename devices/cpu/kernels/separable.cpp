#include <algorithm>

#include "devices/cpu/kernels/image.hpp"
#include "devices/host/parallel.hpp"

// Pools, resizes and spatial reductions all combine rows, then columns, by a table of taps for each.

namespace sluice::cpu {
namespace {

constexpr int64_t kMaxTaps = int64_t{1} << 24;

void add_tap(simd::Taps& taps, int64_t source, float weight) {
  taps.sources.push_back(static_cast<int32_t>(source));
  taps.weights.push_back(weight);
}

void end_position(simd::Taps& taps) { taps.starts.push_back(static_cast<int32_t>(taps.sources.size())); }

simd::Taps window_taps(const Slide& slide, ops::PoolKind kind, int64_t inputs, int64_t outputs) {
  simd::Taps taps;
  for (int64_t output = 0; output < outputs; ++output) {
    const Interval inside = slide.taps(output, {0, inputs});
    const int64_t counted = slide.counted_taps(kind, output, inputs);
    const float weight = kind == ops::PoolKind::max ? 1 : 1 / static_cast<float>(counted);
    for (int64_t tap = inside.begin; tap < inside.end; ++tap)
      add_tap(taps, slide.origin(output) + tap * slide.dilation, weight);
    end_position(taps);
  }
  return taps;
}

simd::Taps resize_taps(const ops::Resize& resize, int64_t axis, int64_t size) {
  const auto found = std::ranges::find(resize.axes, axis, &ops::ResampledAxis::axis);
  if (found == resize.axes.end()) return window_taps({}, ops::PoolKind::max, size, size);  // the identity
  simd::Taps taps;
  for (size_t tap = 0; tap < found->sources.size(); ++tap) {
    if (found->weights[tap] != 0) add_tap(taps, found->sources[tap], found->weights[tap]);
    if ((tap + 1) % found->taps == 0) end_position(taps);
  }
  return taps;
}

simd::Taps reduce_taps(ops::ReduceKind kind, int64_t size) {
  return window_taps({size}, kind == ops::ReduceKind::mean ? ops::PoolKind::average : ops::PoolKind::max,
                     size, 1);
}

class Separable {
 public:
  explicit Separable(const Command& command)
      : element_(command.inputs[0].type.element),
        bytes_(simd::bytes_of(element_)),
        in_size_(Axes::sizes(command.inputs[0].shape())),
        size_(Axes::sizes(command.outputs[0].shape())),
        in_strides_(Axes::strides(command.inputs[0].strides())),
        out_strides_(Axes::strides(command.outputs[0].strides())) {
    if (const auto* pool = command.op.as<ops::Pool>()) {
      maximum_ = pool->kind == ops::PoolKind::max;
      down_ = window_taps(Slide::along_y(pool->window), pool->kind, in_size_.y, size_.y);
      across_ = window_taps(Slide::along_x(pool->window), pool->kind, in_size_.x, size_.x);
    } else if (const auto* resize = command.op.as<ops::Resize>()) {
      const int64_t last = std::ssize(command.inputs[0].shape()) - 1;
      down_ = resize_taps(*resize, last - 1, in_size_.y);
      across_ = resize_taps(*resize, last, in_size_.x);
    } else {
      const ops::ReduceKind kind = command.op.as<ops::Reduce>()->kind;
      maximum_ = kind == ops::ReduceKind::max;
      down_ = reduce_taps(kind, in_size_.y);
      across_ = reduce_taps(kind, in_size_.x);
    }
  }

  void operator()(const Call& call) const {
    const auto lines = [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const Axes at{line / size_.y, 0, line % size_.y};
        compute(call, {at, size_.x, {0, in_size_.x}, out_strides_.offset(at), out_strides_.x});
      }
    };
    if (!call.spans.empty()) return compute_spans(call);
    if (call.rows) return lines(call.rows->begin, call.rows->end);
    const int64_t taps = std::ssize(down_.sources) * in_size_.x + std::ssize(across_.sources) * size_.y;
    host::parallel(call.threads_for(size_.n * taps * (size_.c / 8 + 2)), size_.n * size_.y, lines);
  }

 private:
  /// Pixels of one row of the result.
  struct Run {
    Axes first;
    int64_t count;
    Interval sources;  // the columns of the input that they read
    int64_t offset;    // where they are stored
    int64_t step;
  };

  void compute_spans(const Call& call) const {
    int64_t offset = 0;
    for (const host::Span& span : call.spans) {
      Interval sources{in_size_.x, 0};
      for (int32_t tap = across_.starts[span.x]; tap < across_.starts[span.x + span.count]; ++tap) {
        const int64_t source = across_.sources[tap];
        sources = {std::min(sources.begin, source), std::max(sources.end, source + 1)};
      }
      sources.begin = std::min(sources.begin, sources.end);
      compute(call, {{0, 0, span.y, span.x}, span.count, sources, offset, size_.c});
      offset += span.count * size_.c;
    }
  }

  void compute(const Call& call, const Run& run) const {
    const simd::Strided<const void> row =
        combine_rows(call.inputs[0] + run.first.n * in_strides_.n * bytes_, run.first.y, run.sources);
    simd::mix_rows({&across_, maximum_, row.row, run.first.x, 1}, element_,
                   {call.outputs[0] + run.offset * bytes_, run.step}, {row.data, 0}, {run.count, size_.c});
  }

  /// One row of the input's width, with its pixel stride. Only `columns` are sure to be there.
  [[nodiscard]] simd::Strided<const void> combine_rows(const std::byte* image, int64_t y,
                                                       Interval columns) const {
    const int32_t first = down_.starts[y];
    if (down_.starts[y + 1] == first + 1 && down_.weights[first] == 1) {
      return {image + down_.sources[first] * in_strides_.y * bytes_, in_strides_.x};
    }
    auto* row = reinterpret_cast<std::byte*>(host::scratch(in_size_.x * size_.c));
    const int64_t count = columns.end - columns.begin;
    const simd::Extent extent =
        in_strides_.x == size_.c ? simd::Extent{1, count * size_.c} : simd::Extent{count, size_.c};
    simd::mix_rows({&down_, maximum_, in_strides_.y, y, 0}, element_,
                   {row + columns.begin * size_.c * bytes_, size_.c},
                   {image + columns.begin * in_strides_.x * bytes_, in_strides_.x}, extent);
    return {row, size_.c};
  }

  Element element_;
  int64_t bytes_;
  Axes in_size_;
  Axes size_;
  Axes in_strides_;
  Axes out_strides_;
  bool maximum_ = false;
  simd::Taps down_;
  simd::Taps across_;
};

bool is_separable(const Site& site) {
  if (const auto* pool = site.op.as<ops::Pool>()) {
    const Axes size = Axes::sizes(site.results[0].shape);
    return Slide::along_y(pool->window).size <= kMaxTaps / size.y &&
           Slide::along_x(pool->window).size <= kMaxTaps / size.x;
  }
  if (const auto* resize = site.op.as<ops::Resize>())
    return resize->axes.empty() || resize->axes.front().axis >= 2;
  const auto* reduce = site.op.as<ops::Reduce>();
  return reduce != nullptr && reduce->axes == Ints{2, 3} && reduce->kind != ops::ReduceKind::min &&
         reduce->kind != ops::ReduceKind::product;
}

/// Whether each result is one of the elements of a narrow operand.
bool picks_narrow(const Site& site) {
  if (site.operands.size() != 1 || simd::bytes_of(site.operands[0].type.element) == 4 ||
      site.operands[0].type.count() == 0 || site.results[0].count() == 0) {
    return false;
  }
  if (const auto* pool = site.op.as<ops::Pool>()) return pool->kind == ops::PoolKind::max;
  const auto* resize = site.op.as<ops::Resize>();
  return resize != nullptr && ops::only_picks(*resize);
}

std::optional<Ports> accept(const Site& site) {
  if (!(is_plain_f32(site) || picks_narrow(site)) || !is_image(site.results[0]) || !is_separable(site))
    return std::nullopt;
  return Ports{{kChannelsLast}, {kChannelsLast}};
}

}  // namespace

const Kernel kSeparableKernel{"separable", accept,
                              [](const Command& command) -> Runner { return Separable(command); }, nullptr,
                              host::Rows::in_ranges};

}  // namespace sluice::cpu
