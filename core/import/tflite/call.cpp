#include "core/import/tflite/call.hpp"

#include "core/graph/ops/quantize.hpp"

namespace sluice::tflite {
namespace {

using Conversion = Expr (*)(Expr, Expr, Expr, int64_t);

/// Quantises or dequantises. The integers are of type `element`.
Expr convert_linear(Conversion conversion, Expr x, const Scales& given, Element element) {
  const WorkingOrder order({x});
  const int64_t count = std::ssize(given.scales);
  // A vector has one axis, whatever some converters write.
  const int64_t axis = count == 1 || x.rank() == 1 ? 0 : order.axis(given.axis);
  const Expr scales = x.with(Tensor::floats({count}, given.scales));
  const Expr zero_points = x.with(Tensor::ints(given.zero_points).cast(element));
  return order.leave(conversion(order.enter(x), scales, zero_points, axis));
}

const schema::Tensor& listed_tensor(const schema::SubGraph& subgraph,
                                    const flatbuffers::Vector<int32_t>* list, size_t index,
                                    std::string_view what) {
  require(index < count_of(list), "{} {} is missing", what, index);
  return entry_of(subgraph.tensors(), list->Get(index), "tensor");
}

}  // namespace

const schema::Tensor& Call::input_tensor(size_t index) const {
  return listed_tensor(subgraph_, op_.inputs(), index, "input");
}

const schema::Tensor& Call::output_tensor(size_t index) const {
  return listed_tensor(subgraph_, op_.outputs(), index, "output");
}

Expr Call::stored(size_t index) const {
  const schema::Tensor& tensor = input_tensor(index);
  if (!is_quantised(tensor)) return (*this)[index];
  return convert_linear(quantize, (*this)[index], *scales_of(tensor), declared_type(tensor).element);
}

const void* Call::empty_table() {
  static const flatbuffers::DetachedBuffer buffer = [] {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(flatbuffers::Offset<void>(builder.EndTable(builder.StartTable())));
    return builder.Release();
  }();
  return buffer.data();
}

Expr real_values(Expr stored, const schema::Tensor& tensor) {
  return is_quantised(tensor) ? convert_linear(dequantize, stored, *scales_of(tensor), stored.element())
                              : stored;
}

Expr round_to_levels(Expr real, const schema::Tensor& tensor) {
  if (!is_quantised(tensor)) return real;
  Scales given = *scales_of(tensor);
  Element element = declared_type(tensor).element;
  // The levels are the same in u8, which is what the integer kernels take.
  if (element == Element::i8) {
    element = Element::u8;
    for (int64_t& zero_point : given.zero_points) zero_point += 128;
  }
  return convert_linear(dequantize, convert_linear(quantize, real, given, element), given, element);
}

Expr clamp_between(Expr x, double low, double high) {
  const Expr lowest = x.scalar(low);
  return clamp(x, lowest, x.scalar(high));
}

Expr activate(Expr x, schema::Activation activation) {
  using enum schema::Activation;
  switch (activation) {
    case NONE: return x;
    case RELU: return relu(x);
    case RELU_N1_TO_1: return clamp_between(x, -1, 1);
    case RELU6: return clamp_between(x, 0, 6);
    case TANH: return unary(UnaryKind::tanh, x);
    default: fail("the fused activation {} is not supported", static_cast<int>(activation));
  }
}

}  // namespace sluice::tflite
