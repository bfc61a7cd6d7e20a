#include "core/import/tflite/call.hpp"

namespace sluice::tflite {
namespace {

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

const void* Call::empty_table() {
  static const flatbuffers::DetachedBuffer buffer = [] {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(flatbuffers::Offset<void>(builder.EndTable(builder.StartTable())));
    return builder.Release();
  }();
  return buffer.data();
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
