#include "core/graph/ops/quantize.hpp"
#include "devices/cpu/kernels/image.hpp"
#include "devices/host/loop_nest.hpp"

// To and from u8, exactly as the ops say, and with scales that need not be constant.

namespace sluice::cpu {
namespace {

/// The axis along which a Quantize or a Dequantize varies: -1 for none; nothing for any other op.
std::optional<int64_t> quantised_axis(const Op& op, size_t scale_rank) {
  const auto* quantize = op.as<ops::Quantize>();
  const auto* dequantize = op.as<ops::Dequantize>();
  if (quantize == nullptr && dequantize == nullptr) return std::nullopt;
  return scale_rank == 0 ? -1 : quantize != nullptr ? quantize->axis : dequantize->axis;
}

std::optional<Ports> accept(const Site& site) {
  if (site.operands.empty() || site.results.size() != 1 || site.results[0].count() == 0) return std::nullopt;
  const Type& data = site.operands[0].type;
  const auto converts = [&](Element from, Element to) {
    return data.element == from && site.results[0].element == to;
  };
  const auto axis =
      site.operands.size() == 3 ? quantised_axis(site.op, site.operands[1].type.rank()) : std::nullopt;
  if (!axis || site.operands[1].type.element != Element::f32 ||
      !(converts(Element::f32, Element::u8) || converts(Element::u8, Element::f32))) {
    return std::nullopt;
  }
  if (*axis < 0) return Ports{{{}, {}, {}}, {Port{}}, true};
  if (*axis != 1 || !is_image(data)) return std::nullopt;
  return Ports{{kChannelsLast, Port::plain(1), Port::plain(1)}, {kChannelsLast}};
}

class Conversion {
 public:
  explicit Conversion(const Command& command)
      : command_(&command),
        from_bytes_(static_cast<int64_t>(size_of(command.inputs[0].type.element))),
        to_bytes_(static_cast<int64_t>(size_of(command.outputs[0].type.element))),
        nest_(make_nest(command)) {}

  void operator()(const Call& call) const {
    const int threads = call.threads_for(command_->outputs[0].type.count() / 4);
    nest_.each_block(threads, [&](const host::LoopNest::Block& block) {
      std::byte* to = call.outputs[0] + block.offsets[0] * to_bytes_;
      const std::byte* from = call.inputs[0] + block.offsets[1] * from_bytes_;
      if (nest_.column_stride(0) == 1 && nest_.column_stride(1) == 1) {
        return convert(call, {to, nest_.row_stride(0)}, {from, nest_.row_stride(1)},
                       {block.rows, block.columns}, block.offsets[2]);
      }
      // Layouts that differ: each element is a row of its own.
      for (int64_t c = 0; c < block.columns; ++c) {
        convert(call, {to + c * nest_.column_stride(0) * to_bytes_, nest_.row_stride(0)},
                {from + c * nest_.column_stride(1) * from_bytes_, nest_.row_stride(1)}, {block.rows, 1},
                block.offsets[2] + c * nest_.column_stride(2));
      }
    });
  }

 private:
  /// The third tensor is the scales.
  static host::LoopNest make_nest(const Command& command) {
    constexpr int64_t kBlockElements = 16384;
    const View& result = command.outputs[0];
    Ints scales(result.type.rank(), 0);
    if (command.inputs.size() == 3 && command.inputs[1].type.rank() != 0) scales[1] = 1;
    return {result.shape(), {result.strides(), command.inputs[0].strides(), scales}, kBlockElements};
  }

  template <class T, class Byte>
  static simd::Strided<T> typed(simd::Strided<Byte> bytes) {
    return {reinterpret_cast<T*>(bytes.data), bytes.row};
  }

  void convert(const Call& call, simd::Strided<std::byte> to, simd::Strided<const std::byte> from,
               simd::Extent extent, int64_t channel) const {
    const simd::Quantisation how{call.input(1) + channel,
                                 reinterpret_cast<const uint8_t*>(call.inputs[2]) + channel,
                                 nest_.column_stride(2) != 0};
    to_bytes_ == 1 ? simd::quantize(how, typed<uint8_t>(to), typed<const float>(from), extent)
                   : simd::dequantize(how, typed<float>(to), typed<const uint8_t>(from), extent);
  }

  const Command* command_;
  int64_t from_bytes_;
  int64_t to_bytes_;
  host::LoopNest nest_;
};

}  // namespace

const Kernel kConvertKernel{"convert", accept,
                            [](const Command& command) -> Runner { return Conversion(command); }, nullptr,
                            host::Rows::one_by_one};

}  // namespace sluice::cpu
