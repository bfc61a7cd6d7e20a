#include <algorithm>

#include "devices/cpu/kernels/image.hpp"
#include "devices/host/parallel.hpp"

namespace sluice::cpu {
namespace {

constexpr int64_t kMaxTapRows = 63;

class Depthwise {
 public:
  Depthwise(const InstructionSet& isa, const Command& command)
      : y_(Slide::along_y(ops::conv_of(command.op)->window)),
        in_size_(Axes::sizes(command.inputs[0].shape())),
        in_strides_(Axes::strides(command.inputs[0].strides())),
        result_(command, false),
        bytes_(static_cast<int64_t>(size_of(result_.formats.data))),
        kernel_(*find_depthwise(isa, command.inputs[0].type.element, command.inputs[1].type.element)),
        op_{{in_size_.c, kernel_.tile}} {
    const Slide x = Slide::along_x(ops::conv_of(command.op)->window);
    op_ = {op_.panels, y_.size,        x.size,        x.stride,          x.dilation,    x.pad_before,
           in_size_.x, result_.size.x, in_strides_.x, result_.strides.x, result_.clamp, result_.formats};
  }

  void operator()(const Call& call) const {
    if (!call.spans.empty()) return compute_spans(call);
    if (call.rows) return compute(call, 0, *call.rows);
    const Axes& size = result_.size;
    const int64_t cycles = size.n * size.y * size.x * op_.panels.vectors * (op_.taps_y * op_.taps_x + 2);
    host::parallel(call.threads_for(cycles), size.n * size.y, [&](int64_t begin, int64_t end) {
      for (int64_t image = begin / size.y; image * size.y < end; ++image)
        compute(call, image,
                {std::max<int64_t>(begin - image * size.y, 0), std::min(end - image * size.y, size.y)});
    });
  }

 private:
  /// At stride 1, rows one dilation apart share all but one of their rows of taps, and go in pairs.
  void compute(const Call& call, int64_t image, Interval rows) const {
    simd::Depthwise op = op_;
    op.weights = call.input(1);
    op.bias = call.input(2);
    const int64_t apart = y_.stride == 1 ? y_.dilation : 1;
    const int64_t together = y_.stride == 1 ? 2 : 1;
    std::array<const void*, kMaxTapRows + 1> in;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::array<void*, 2> out{};
    for (int64_t first = rows.begin; first < std::min(rows.begin + apart, rows.end); ++first) {
      for (int64_t y = first; y < rows.end; y += together * apart) {
        const int64_t count = y + apart < rows.end ? together : 1;
        find_taps(call, image, y, std::span(in).first(y_.size + count - 1));
        for (int64_t i = 0; i < count; ++i)
          out[i] = call.outputs[0] + result_.strides.offset({image, 0, y + i * apart}) * bytes_;
        kernel_.run(op, in.data(), std::span(out).first(count));
        for (int64_t i = 0; i < count && !result_.is_finished(); ++i)
          result_.finish(call, image, {0, in_size_.c},
                         {(y + i * apart) * op.out_width, (y + i * apart + 1) * op.out_width});
      }
    }
  }

  /// A span is a short row whose windows begin further along.
  void compute_spans(const Call& call) const {
    simd::Depthwise op = op_;
    op.weights = call.input(1);
    op.bias = call.input(2);
    op.out_pixel = in_size_.c;
    std::array<const void*, kMaxTapRows> in;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    int64_t done = 0;
    for (const host::Span& span : call.spans) {
      op.pad_x = op_.pad_x - span.x * op.stride_x;
      op.out_width = span.count;
      find_taps(call, 0, span.y, std::span(in).first(y_.size));
      void* out = call.outputs[0] + done * in_size_.c * bytes_;
      kernel_.run(op, in.data(), {&out, 1});
      done += span.count;
    }
    if (!result_.is_finished()) result_.finish_spans(call, done);
  }

  void find_taps(const Call& call, int64_t image, int64_t y, std::span<const void*> rows) const {
    for (int64_t row = y_.origin(y); const void*& tap : rows) {
      tap = row >= 0 && row < in_size_.y ? call.inputs[0] + in_strides_.offset({image, 0, row}) * bytes_
                                         : nullptr;
      row += y_.dilation;
    }
  }

  Slide y_;
  Axes in_size_;
  Axes in_strides_;
  ImageResult result_;
  int64_t bytes_;
  DepthwiseKernel kernel_;
  simd::Depthwise op_;
};

std::optional<DepthwiseKernel> microkernel_at(const InstructionSet& isa, const Site& site) {
  return find_depthwise(isa, site.operands[0].type.element, site.operands[1].type.element);
}

std::optional<Ports> accept(const InstructionSet& isa, const Site& site) {
  const ops::Conv* conv = tunable_conv(site);
  if (conv == nullptr) return std::nullopt;
  const Type& weights = site.operands[1].type;
  const std::optional<DepthwiseKernel> kernel = microkernel_at(isa, site);
  if (!kernel || weights.shape[0] != conv->groups || weights.shape[1] != 1 ||
      site.results[0].element != site.operands[0].type.element ||
      Slide::along_y(conv->window).size > kMaxTapRows ||
      (site.op.as<ops::NarrowConv>() != nullptr && !site.operands[3].constant)) {
    return std::nullopt;
  }
  return conv_ports(site, kChannelsLast, kernel->packed_floats(conv->groups, weights.count() / conv->groups));
}

Tensor pack(const InstructionSet& isa, const Site& site, size_t operand) {
  const DepthwiseKernel kernel = *microkernel_at(isa, site);
  const int64_t channels = site.operands[operand].type.shape[0];
  const int64_t taps = site.operands[operand].type.count() / channels;
  Tensor packed({Element::f32, {kernel.packed_floats(channels, taps)}});
  kernel.pack({channels, kernel.tile}, conv_columns(site, 0, even_offsets(taps, 1)),
              packed.as<float>().data());
  return packed;
}

}  // namespace

Kernel depthwise_kernel(const InstructionSet& isa) {
  return kernel_for<Depthwise>(isa, "depthwise", accept, pack, host::Rows::in_ranges);
}

}  // namespace sluice::cpu
