#include <algorithm>

#include "devices/cpu/kernels/blocking.hpp"
#include "devices/cpu/kernels/image.hpp"

namespace sluice::cpu {
namespace {

constexpr int64_t kMaxTapRows = 63;

/// The words of one channel's packed weights.
int64_t packed_depth(const DepthwiseKernel& kernel, const Slide& y, const Slide& x) {
  return kernel.weights == Element::i8 ? 2 * x.size * simd::line_groups(y.size) : y.size * x.size;
}

class Depthwise {
 public:
  Depthwise(const InstructionSet& isa, const Command& command)
      : y_(Slide::along_y(ops::conv_of(command.op)->window)),
        in_size_(Axes::sizes(command.inputs[0].shape())),
        in_strides_(Axes::strides(command.inputs[0].strides())),
        kernel_(*find_depthwise(isa, command.inputs[0].type.element, command.inputs[1].type.element)),
        result_(command, false, sums_of(kernel_.weights)),
        bytes_(simd::bytes_of(kernel_.data)),
        chain_panels_(in_size_.c, find_f32_gemm(isa).tile),
        op_{{in_size_.c, kernel_.tile}} {
    const Slide x = Slide::along_x(ops::conv_of(command.op)->window);
    op_ = {op_.panels, y_.size,        x.size,        x.stride,          x.dilation,   x.pad_before,
           in_size_.x, result_.size.x, in_strides_.x, result_.strides.x, result_.clamp};
    vector_floats_ = kernel_.packed_floats(1, packed_depth(kernel_, y_, x));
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
  [[nodiscard]] simd::Depthwise bound(const Call& call) const {
    simd::Depthwise op = op_;
    op.padding = padding_of(call, kernel_.data);
    op.weights = call.input(1);
    op.bias = call.input(2);
    return op;
  }

  /// `at` is the first pixel. Narrow data goes in parts whose sums fit the first-level cache, where the chain
  /// takes them.
  void run(const Call& call, const simd::Depthwise& op, const void* const* in, std::span<void* const> out,
           const Axes& at) const {
    if (!result_.chain) return kernel_.run(op, in, out);
    constexpr int64_t kSums = 4096;
    alignas(kAlignment) std::array<float, kSums> sums;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const simd::Panels& panels = chain_panels_;
    const simd::Gemm chain{.panels = panels,
                           .bias = op.bias,
                           .scales = call.input(ops::NarrowConv::kScales),
                           .chain = &*result_.chain};
    const int64_t rows = std::ssize(out);
    const int64_t widest = host::divide_up(panels.vectors, panels.count) * panels.lanes;
    const int64_t most = std::min(kSums / widest, simd::kMaxRows) / rows;
    const int64_t width = host::divide_up(op.out_width, host::divide_up(op.out_width, most));
    const int64_t together = kSums / (widest * rows * width);
    RowPointers pointers;
    for (int64_t x = 0; x < op.out_width; x += width) {
      simd::Depthwise part = op;
      part.pad_x -= x * op.stride_x;
      part.out_width = std::min(width, op.out_width - x);
      for (int64_t r = 0; r < rows; ++r) {
        const int64_t entry = r * part.out_width;
        const int64_t pixel = op.out_pixel * result_.bytes;
        simd::fill_rows(&pointers.out[entry], static_cast<std::byte*>(out[r]) + x * pixel, pixel,
                        part.out_width);
        for (simd::RowList* list = pointers.extras.data(); const auto& [operand, of] : result_.extras) {
          const std::byte* first =
              call.inputs[operand] + of.offset({at.n, 0, at.y + r * y_.dilation, at.x + x});
          simd::fill_rows(&(*list++)[entry], first, of.x, part.out_width);
        }
      }
      for (int64_t panel = 0; panel < panels.count; panel += together) {
        const Interval some{panel, std::min(panel + together, panels.count)};
        part.weights = op.weights + panels.first_vector(panel) * vector_floats_;
        sum_channels(part, in, rows, {panels.first_column(some.begin), panels.first_column(some.end)},
                     sums.data());
        simd::run_chain(chain, some,
                        {sums.data(), part.out_pixel, pointers.results(), pointers.extras.data(), 0,
                         rows * part.out_width});
      }
    }
  }

  void sum_channels(simd::Depthwise& part, const void* const* in, int64_t rows, Interval channels,
                    float* sums) const {
    std::array<const void*, kMaxTapRows + 1> lines;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (int64_t line = 0; line < y_.size + rows - 1; ++line)
      lines[line] =
          in[line] != nullptr ? static_cast<const std::byte*>(in[line]) + channels.begin * bytes_ : nullptr;
    if (part.panels.columns != channels.end - channels.begin)
      part.panels = {channels.end - channels.begin, kernel_.tile};
    part.out_pixel = part.panels.vectors * part.panels.lanes;
    const std::array<void*, 2> out{sums, sums + (rows - 1) * part.out_width * part.out_pixel};
    kernel_.run(part, lines.data(), std::span(out).first(rows));
  }

  /// At stride 1, rows one dilation apart share all but one of their rows of taps, and go in pairs.
  void compute(const Call& call, int64_t image, Interval rows) const {
    const simd::Depthwise op = bound(call);
    const int64_t apart = y_.stride == 1 ? y_.dilation : 1;
    const int64_t together = y_.stride == 1 ? 2 : 1;
    std::array<const void*, kMaxTapRows + 1> in;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::array<void*, 2> out{};
    for (int64_t first = rows.begin; first < std::min(rows.begin + apart, rows.end); ++first) {
      for (int64_t y = first; y < rows.end; y += together * apart) {
        const int64_t count = y + apart < rows.end ? together : 1;
        find_taps(call, image, y, std::span(in).first(y_.size + count - 1));
        for (int64_t i = 0; i < count; ++i)
          out[i] = call.outputs[0] + result_.strides.offset({image, 0, y + i * apart}) * result_.bytes;
        run(call, op, in.data(), std::span(out).first(count), {image, 0, y, 0});
        for (int64_t i = 0; i < count && !result_.is_finished(); ++i)
          result_.finish(call, image, {0, in_size_.c},
                         {(y + i * apart) * op.out_width, (y + i * apart + 1) * op.out_width});
      }
    }
  }

  /// A span is a short row whose windows begin further along.
  void compute_spans(const Call& call) const {
    simd::Depthwise op = bound(call);
    op.out_pixel = in_size_.c;
    std::array<const void*, kMaxTapRows> in;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    int64_t done = 0;
    for (const host::Span& span : call.spans) {
      op.pad_x = op_.pad_x - span.x * op.stride_x;
      op.out_width = span.count;
      find_taps(call, 0, span.y, std::span(in).first(y_.size));
      void* out = call.outputs[0] + done * in_size_.c * result_.bytes;
      run(call, op, in.data(), {&out, 1}, {0, 0, span.y, span.x});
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
  DepthwiseKernel kernel_;
  ImageResult result_;
  int64_t bytes_;  // of an element of the data
  simd::Panels chain_panels_;
  int64_t vector_floats_ = 0;  // of the packed weights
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
  const Slide y = Slide::along_y(conv->window);
  const Slide x = Slide::along_x(conv->window);
  if (!kernel || weights.shape[0] != conv->groups || weights.shape[1] != 1 || y.size > kMaxTapRows)
    return std::nullopt;
  // With i8 weights, all the columns between the taps are copied too.
  constexpr int64_t kMaxReach = 256;
  if (kernel->weights == Element::i8 && x.span(2) > kMaxReach) return std::nullopt;
  return conv_ports(site, kChannelsLast, kernel->packed_floats(conv->groups, packed_depth(*kernel, y, x)));
}

/// For each of two rows of the result, each column of taps in words of four lines.
std::vector<int32_t> taps_by_lines(const Slide& y, const Slide& x) {
  std::vector<int32_t> taps;
  for (int64_t row = 0; row < 2; ++row) {
    for (int64_t column = 0; column < x.size; ++column) {
      for (int64_t tap = -row; tap < 4 * simd::line_groups(y.size) - row; ++tap)
        taps.push_back(static_cast<int32_t>(tap >= 0 && tap < y.size ? tap * x.size + column : kNoWeight));
    }
  }
  return taps;
}

Tensor pack(const InstructionSet& isa, const Site& site, size_t operand) {
  const DepthwiseKernel kernel = *microkernel_at(isa, site);
  const Tensor& weights = site.operands[operand].constant;
  const Slide y = Slide::along_y(ops::conv_of(site.op)->window);
  const Slide x = Slide::along_x(ops::conv_of(site.op)->window);
  const int64_t channels = weights.shape()[0];
  const std::vector<int32_t> taps =
      kernel.weights == Element::i8 ? taps_by_lines(y, x) : even_offsets(y.size * x.size, 1);
  Tensor packed({Element::f32, {kernel.packed_floats(channels, packed_depth(kernel, y, x))}});
  kernel.pack({channels, kernel.tile}, conv_columns(weights, 0, taps), packed.as<float>().data());
  return packed;
}

}  // namespace

Kernel depthwise_kernel(const InstructionSet& isa) {
  return kernel_for<Depthwise>(isa, "depthwise", accept, pack, host::Rows::in_ranges);
}

}  // namespace sluice::cpu
