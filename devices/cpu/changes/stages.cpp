#include "devices/cpu/changes/stages.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <utility>

#include "devices/cpu/kernels/image.hpp"
#include "devices/host/control_kernel.hpp"
#include "devices/host/loop_nest.hpp"
#include "devices/host/parallel.hpp"

namespace sluice::cpu::changes {
namespace {

using host::divide_up;
using host::Span;
using KernelFinder = host::BandRunner::KernelFinder;

/// Runs the block's commands on the dirty pixels, a chunk at a time. While a chunk is still in the
/// first-level cache, each pixel is compared with the stream's stored result, which it overwrites only if
/// they differ enough.
class GatedStage {
 public:
  GatedStage(const Program& program, const Block& block, const KernelFinder& find)
      : commands_(std::span(program.commands).subspan(block.first, block.count)),
        block_(&block),
        result_(&commands_.back().outputs[0]) {
    constexpr int64_t kTile = 24;  // a multiple of every register tile's rows
    constexpr int64_t kChunkBytes = 12 << 10;
    for (const Command& command : commands_) {
      runners_.push_back(find(command.kernel).bind(command));
      pixel_bytes_ = std::max<int64_t>(pixel_bytes_, command.outputs[0].type.bytes() / block.size.count());
    }
    chunk_pixels_ =
        std::clamp<int64_t>(kChunkBytes / pixel_bytes_ / kTile * kTile, 2 * kTile, host::kMaxSpanPixels);
    const Shape& picture = program.commands[0].outputs[0].shape();
    const Size cells{Changes::cells(picture[2]), Changes::cells(picture[3])};
    for (int64_t y = 0; y < block.size.rows; ++y)
      cell_rows_.push_back((2 * y + 1) * cells.rows / (2 * block.size.rows) * cells.columns);
    for (int64_t x = 0; x < block.size.columns; ++x)
      cell_columns_.push_back((2 * x + 1) * cells.columns / (2 * block.size.columns));
  }

  void operator()(const StageArgs& args) {
    const int64_t pixels = pixels_in(args.dirty);
    const int64_t cycles = static_cast<int64_t>(block_->cycles) * pixels / block_->size.count();
    const int threads = Call{.threads = args.threads}.threads_for(cycles);
    split_into_chunks(args.dirty, pixels, Call{.threads = 2}.threads_for(cycles));
    overwritten_.resize(pixels);
    if (args.afresh) args.moments = {};
    const float threshold = threshold_for(args);
    host::parallel(threads, std::ssize(chunks_), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) run(args, chunks_[index], threshold);
    });

    for (const Chunk& chunk : chunks_) {
      args.moments.sum += chunk.moments_delta.sum;
      args.moments.squares += chunk.moments_delta.squares;
    }
    const uint8_t* next = overwritten_.data();
    for (const Span& span : args.dirty) {
      const uint8_t* const start = std::exchange(next, next + span.count);
      for (const uint8_t* end = start; end != next;) {
        const uint8_t* begin = std::find(end, next, 1);
        end = std::find(begin, next, 0);
        if (begin != end)
          args.changed.push_back({span.y, span.x + int32_t(begin - start), int32_t(end - begin)});
      }
    }
  }

 private:
  struct Chunk {
    Interval spans;  // of `chunk_spans_`
    int64_t first_pixel = 0;
    simd::Moments moments_delta;
  };

  /// The number of chunks is a multiple of `multiple`. It does not depend on the threads, so the moments,
  /// which are summed chunk by chunk, round the same way on any.
  void split_into_chunks(const Spans& dirty, int64_t pixels, int64_t multiple) {
    constexpr int64_t kRows = 6;  // of the widest register tile
    const int64_t count = divide_up(pixels, chunk_pixels_ * multiple) * multiple;
    const int64_t size = divide_up(pixels, count * kRows) * kRows;
    chunk_spans_.clear();
    chunks_.clear();
    int64_t room = 0;
    int64_t done = 0;
    for (Span span : dirty) {
      while (span.count > 0) {
        if (room == 0) {
          chunks_.push_back({{std::ssize(chunk_spans_), 0}, done});
          room = size;
        }
        const auto taken = static_cast<int32_t>(std::min<int64_t>(span.count, room));
        chunk_spans_.push_back({span.y, span.x, taken});
        chunks_.back().spans.end = std::ssize(chunk_spans_);
        span = {span.y, span.x + taken, span.count - taken};
        room -= taken;
        done += taken;
      }
    }
  }

  /// The sum of squared differences above which a pixel counts as changed. It is 0 where no later block reads
  /// the result, since keeping the old value would save no work.
  [[nodiscard]] float threshold_for(const StageArgs& args) const {
    const auto count = static_cast<double>(result_->type.count());
    const double mean = args.moments.sum / count;
    const double variance = args.moments.squares / count - mean * mean;
    const double tolerance = block_->is_read ? args.tolerance : 0;
    return variance > 0 && std::isfinite(variance)
               ? static_cast<float>(tolerance * tolerance * variance * result_->shape()[1])
               : 0;
  }

  /// The stream's stored result is seldom in the cache, so it is fetched while the chunk is computed.
  void prefetch(const std::byte* image, Span span) const {
    const View& view = *result_;
    const auto size = static_cast<int64_t>(size_of(view.type.element));
    const Ints& strides = view.strides();
    const std::byte* pixel = image + (span.y * strides[2] + span.x * strides[3]) * size;
    int64_t bytes = view.shape()[1] * size;
    if (strides[3] == view.shape()[1]) bytes *= std::exchange(span.count, 1);
    for (; span.count > 0; --span.count, pixel += strides[3] * size) {
      for (int64_t at = 0; at < bytes; at += kAlignment) __builtin_prefetch(pixel + at, 0, 2);
    }
  }

  void run(const StageArgs& args, Chunk& chunk, float threshold) {
    const auto spans =
        std::span(chunk_spans_).subspan(chunk.spans.begin, chunk.spans.end - chunk.spans.begin);
    const int64_t half = divide_up(host::kMaxSpanPixels * pixel_bytes_, kAlignment) * kAlignment;
    auto* fresh = reinterpret_cast<std::byte*>(host::scratch(half / 2, host::ScratchUser::band));
    std::byte* spare = fresh + half;
    for (const Span& span : spans) prefetch(args.pointers.back(), span);
    std::array<std::byte*, 4 + BoundEpilogue::kMaxSteps> inputs{};
    std::byte* const* pointers = args.pointers.data();
    for (size_t index = 0; index < commands_.size(); ++index) {
      const size_t count = commands_[index].inputs.size();
      std::copy_n(pointers, count, inputs.begin());
      pointers += count + 1;
      if (index > 0) inputs[0] = std::exchange(fresh, std::exchange(spare, fresh));
      runners_[index]({.inputs = std::span(inputs).first(count),
                       .outputs = {&fresh, 1},
                       .spans = spans,
                       .chained = index > 0});
    }

    std::array<float, host::kMaxSpanPixels> thresholds;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (float* next = thresholds.data(); const Span& span : spans) {
      for (int32_t x = span.x; x < span.x + span.count; ++x) {
        const float factor = args.tolerance_scale[cell_rows_[span.y] + cell_columns_[x]];
        *next++ = threshold * factor * factor;
      }
    }
    const Ints& strides = result_->strides();
    chunk.moments_delta = simd::take_changed(
        {result_->type.element, result_->shape()[1], spans, fresh, args.pointers.back(), strides[2],
         strides[3], args.afresh ? nullptr : thresholds.data(), overwritten_.data() + chunk.first_pixel});
  }

  std::span<const Command> commands_;
  const Block* block_;
  const View* result_;
  std::vector<Runner> runners_;
  int64_t pixel_bytes_ = 0;   // of the widest result
  int64_t chunk_pixels_ = 0;  // at most
  Ints cell_rows_;            // the offsets of each row and column in a map
  Ints cell_columns_;

  Spans chunk_spans_;
  std::vector<Chunk> chunks_;
  std::vector<uint8_t> overwritten_;
};

/// Runs an elementwise command in place. A kernel is bound to a fixed shape, so there is a runner for each
/// power of two, and a span of 13 pixels runs as 8, 4 and 1.
class DirectStage {
 public:
  DirectStage(const Command& command, const Block& block, const KernelFinder& find)
      : pixel_cycles_(static_cast<int64_t>(block.cycles) / block.size.count()) {
    auto bound = std::make_shared<std::deque<Command>>();
    for (int64_t length = 1; length <= block.size.columns; length *= 2) {
      Command& part = bound->emplace_back(command);
      strides_.clear();
      for (size_t port = 0; port <= command.inputs.size(); ++port) {
        const bool is_result = port == command.inputs.size();
        View& view = is_result ? part.outputs[0] : part.inputs[port];
        const PixelAxes axes = is_result ? block.axes : operand_axes(command, port, block.axes);
        const auto step = [&](int64_t axis) {
          return axis < 0 ? 0 : view.strides()[axis] * static_cast<int64_t>(size_of(view.type.element));
        };
        strides_.push_back({step(axes.y) * (axes.y == axes.x ? block.size.columns : 1), step(axes.x)});
        if (axes.y >= 0) view.type.shape[axes.y] = 1;
        if (axes.x >= 0) view.type.shape[axes.x] = length;
      }
      runners_.push_back(find(command.kernel).bind(part));
    }
    commands_ = std::move(bound);
  }

  void operator()(const StageArgs& args) const {
    const int threads = Call{.threads = args.threads}.threads_for(pixel_cycles_ * pixels_in(args.dirty));
    host::parallel(threads, std::ssize(args.dirty), [&](int64_t begin, int64_t end) {
      run(args, std::span(args.dirty).subspan(begin, end - begin));
    });
    args.changed = args.dirty;
  }

 private:
  void run(const StageArgs& args, std::span<const Span> spans) const {
    std::array<std::byte*, 2 + simd::kMaxExtras> at{};
    const size_t inputs = strides_.size() - 1;
    const Call call{std::span(at).first(inputs), std::span(at).subspan(inputs, 1)};
    for (Span span : spans) {
      while (span.count > 0) {
        const auto power = std::bit_width(static_cast<uint32_t>(span.count)) - 1;
        for (size_t port = 0; port <= inputs; ++port)
          at.at(port) = args.pointers[port] + span.y * strides_[port].y + span.x * strides_[port].x;
        runners_[power](call);
        span = {span.y, span.x + (1 << power), span.count - (1 << power)};
      }
    }
  }

  struct PixelStrides {  // in bytes
    int64_t y;
    int64_t x;
  };

  int64_t pixel_cycles_;
  std::shared_ptr<const std::deque<Command>> commands_;  // the runners point into them
  std::vector<Runner> runners_;
  std::vector<PixelStrides> strides_;
};

}  // namespace

Stage bind_stage(const Program& program, const Block& block, const Device& device, const KernelFinder& find) {
  const Command& command = program.commands[block.first];
  if (block.kind == BlockKind::gated) return GatedStage(program, block, find);
  if (block.kind == BlockKind::direct) return DirectStage(command, block, find);
  return [runner = command.bodies.empty() ? find(command.kernel).bind(command)
                                          : host::bind_control(command, device),
          inputs = command.inputs.size()](const StageArgs& args) {
    runner({args.pointers.first(inputs), args.pointers.subspan(inputs), {}, args.threads});
    args.changed = args.dirty;
  };
}

}  // namespace sluice::cpu::changes
