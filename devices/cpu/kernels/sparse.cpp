#include <algorithm>
#include <cstring>

#include "core/graph/ops/composite.hpp"
#include "devices/cpu/kernels/image.hpp"
#include "devices/host/loop_nest.hpp"

// A layer of a detector's head, computed only near the cells whose score passes.

namespace sluice::cpu {
namespace {

using host::Span;

/// The kernels that can compute any pixels, and give each just what they give it in a whole image.
std::array<Kernel, 2> layer_kernels(const InstructionSet& isa) {
  return {depthwise_kernel(isa), conv_kernel(isa)};
}

Site layer_at(const Site& site) {
  return {site.op.as<ops::Sparse>()->layer.op, site.operands.first(site.operands.size() - 1), site.results};
}

std::optional<Kernel> kernel_for_layer(const InstructionSet& isa, const Site& layer) {
  for (const Kernel& kernel : layer_kernels(isa)) {
    if (kernel.accept(layer)) return kernel;
  }
  return std::nullopt;
}

class SparseLayer {
 public:
  SparseLayer(const InstructionSet& isa, const Command& command)
      : op_(command.op.as<ops::Sparse>()),
        size_(Axes::sizes(command.outputs[0].shape())),
        pixel_bytes_(size_.c * simd::bytes_of(command.outputs[0].type.element)),
        strides_(Axes::strides(command.outputs[0].strides()).times(pixel_bytes_ / size_.c)),
        score_step_(command.inputs.back().strides()[1]),
        pixel_cycles_(command.inputs[1].type.count() / 16) {
    auto layer = std::make_shared<Command>(command);
    layer->op = op_->layer.op;
    layer->inputs.pop_back();
    // Choosing asks only whether the weights are constant.
    std::vector<Operand> operands;
    for (const View& view : layer->inputs)
      operands.push_back({view.type, view.packed ? Tensor::scalar(Element::f32, 0) : Tensor()});
    runner_ = kernel_for_layer(isa, {layer->op, operands, {&layer->outputs[0].type, 1}}).value().bind(*layer);
    layer_ = std::move(layer);
  }

  void operator()(const Call& call) {
    Call inner = call;
    inner.inputs = call.inputs.first(call.inputs.size() - 1);
    if (call.frames.empty() || call.frames[0].least_score == -INFINITY) return runner_(inner);
    const int64_t pixels = mark(call.input(call.inputs.size() - 1), call.frames[0].least_score);
    if (4 * pixels > 3 * size_.y * size_.x) return runner_(inner);
    if (op_->clears) clear(call.outputs[0]);
    const int threads = call.threads_for(pixels * pixel_cycles_);
    cut_into_chunks(std::clamp<int64_t>(host::divide_up(pixels, threads), 1, kChunkPixels));
    host::parallel(threads, std::ssize(chunk_starts_) - 1, [&](int64_t begin, int64_t end) {
      for (int64_t chunk = begin; chunk < end; ++chunk)
        compute(inner, std::span(spans_).subspan(chunk_starts_[chunk],
                                                 chunk_starts_[chunk + 1] - chunk_starts_[chunk]));
    });
  }

 private:
  static constexpr int64_t kChunkPixels = 96;

  /// Gives the number of pixels that are needed.
  int64_t mark(const float* scores, float least) {
    needed_.assign(size_.y * size_.x, 0);
    const int64_t radius = op_->radius;
    for (int64_t cell = 0; cell < std::ssize(needed_); ++cell) {
      if (scores[cell * score_step_] < least) continue;
      const int64_t left = std::max<int64_t>(cell % size_.x - radius, 0);
      const int64_t right = std::min(cell % size_.x + radius + 1, size_.x);
      const int64_t y = cell / size_.x;
      for (int64_t row = std::max<int64_t>(y - radius, 0); row < std::min(y + radius + 1, size_.y); ++row)
        std::fill_n(&needed_[row * size_.x + left], right - left, 1);
    }
    return std::ranges::count(needed_, 1);
  }

  void cut_into_chunks(int64_t chunk_pixels) {
    spans_.clear();
    chunk_starts_.clear();
    int64_t room = 0;
    for (int64_t y = 0; y < size_.y; ++y) {
      const uint8_t* const row = &needed_[y * size_.x];
      const uint8_t* const end = row + size_.x;
      for (const uint8_t* first = std::find(row, end, 1); first != end; first = std::find(first, end, 1)) {
        if (room == 0) {
          chunk_starts_.push_back(std::ssize(spans_));
          room = chunk_pixels;
        }
        const int64_t count = std::min(std::find(first, end, 0) - first, room);
        spans_.push_back(
            {static_cast<int32_t>(y), static_cast<int32_t>(first - row), static_cast<int32_t>(count)});
        first += count;
        room -= count;
      }
    }
    chunk_starts_.push_back(std::ssize(spans_));
  }

  void clear(std::byte* image) const {
    const std::vector<std::byte> zeros(pixel_bytes_);
    for (int64_t y = 0; y < size_.y; ++y)
      simd::copy_rows({image + y * strides_.y, strides_.x}, {zeros.data(), 0}, {size_.x, pixel_bytes_});
  }

  void compute(Call call, std::span<const Span> spans) const {
    std::byte* const image = call.outputs[0];
    auto* next = reinterpret_cast<std::byte*>(host::scratch(kChunkPixels * size_.c, host::ScratchUser::band));
    call.outputs = {&next, 1};
    call.spans = spans;
    runner_(call);
    for (const Span& span : spans) {
      simd::copy_rows({image + strides_.offset({0, 0, span.y, span.x}), strides_.x}, {next, pixel_bytes_},
                      {span.count, pixel_bytes_});
      next += span.count * pixel_bytes_;
    }
  }

  const ops::Sparse* op_;
  Axes size_;
  int64_t pixel_bytes_;
  Axes strides_;  // in bytes
  int64_t score_step_;
  int64_t pixel_cycles_;
  std::shared_ptr<const Command> layer_;  // the runner points into it
  Runner runner_;
  std::vector<uint8_t> needed_;
  std::vector<Span> spans_;
  Ints chunk_starts_;
};

std::optional<Ports> accept(const InstructionSet& isa, const Site& site) {
  if (site.op.as<ops::Sparse>() == nullptr) return std::nullopt;
  const std::optional<Kernel> kernel = kernel_for_layer(isa, layer_at(site));
  std::optional<Ports> ports = kernel ? kernel->accept(layer_at(site)) : std::nullopt;
  if (ports) ports->inputs.emplace_back();
  return ports;
}

Tensor pack(const InstructionSet& isa, const Site& site, size_t operand) {
  return kernel_for_layer(isa, layer_at(site)).value().pack(layer_at(site), operand);
}

}  // namespace

Kernel sparse_kernel(const InstructionSet& isa) {
  return kernel_for<SparseLayer>(isa, "sparse", accept, pack);
}

}  // namespace sluice::cpu
