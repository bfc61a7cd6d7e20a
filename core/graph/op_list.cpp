#include <algorithm>

#include "core/base/archive.hpp"
#include "core/graph/graph.hpp"
#include "core/graph/ops/attention.hpp"
#include "core/graph/ops/bit_cast.hpp"
#include "core/graph/ops/composite.hpp"
#include "core/graph/ops/control.hpp"
#include "core/graph/ops/conv_transpose.hpp"
#include "core/graph/ops/detection.hpp"
#include "core/graph/ops/dynamic.hpp"
#include "core/graph/ops/elementwise.hpp"
#include "core/graph/ops/fixed.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/linear.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/narrow.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/graph/ops/recurrent.hpp"
#include "core/graph/ops/sample.hpp"
#include "core/graph/ops/spatial.hpp"
#include "core/graph/ops/support.hpp"
#include "core/graph/ops/token.hpp"
#include "core/graph/ops/warp.hpp"

namespace sluice {
namespace {

template <class T>
struct Functions {
  static constexpr bool kSizesOwnResults = requires { &T::run; };

  static constexpr Locality locality() {
    if constexpr (requires { T::kLocality; }) return T::kLocality;
    return Locality::none;
  }

  static const T& self(const void* op) { return *static_cast<const T*>(op); }

  static Types infer(const void* op, Operands operands) { return self(op).infer(operands); }

  static void evaluate(const void* op, Tensors inputs, Tensors outputs) {
    if constexpr (kSizesOwnResults) {
      const std::vector<Tensor> results = self(op).run(inputs);
      for (size_t i = 0; i < outputs.size(); ++i) convert(results.at(i), outputs[i]);
    } else {
      self(op).evaluate(inputs, outputs);
    }
  }

  static std::vector<Tensor> run(const void* op, Tensors inputs) { return self(op).run(inputs); }

  static bool decompose(const void* op, Graph& graph, const Values& inputs, Values& results) {
    if constexpr (requires { &T::decompose; }) {
      if (auto built = self(op).decompose(graph, inputs)) {
        results = std::move(*built);
        return true;
      }
    }
    return false;
  }

  static Region input_region(const void* op, Operands operands, size_t operand, const Region& output) {
    if constexpr (requires { &T::input_region; }) {
      return self(op).input_region(operands, operand, output);
    } else {
      const Shape& shape = operands[operand].type.shape;
      return locality() == Locality::elementwise ? ops::broadcast_region(shape, output) : whole_region(shape);
    }
  }

  static void store(const void* op, Writer& writer) { writer.put(self(op)); }
  static Op restore(Reader& reader) { return reader.get<T>(); }

  static constexpr OpRecord record() {
    OpRecord made{T::kName, kSizesOwnResults, locality(),   infer, evaluate,
                  nullptr,  decompose,        input_region, store, restore};
    if constexpr (kSizesOwnResults) made.run = run;
    return made;
  }
};

template <class... Ts>
constexpr std::array<OpRecord, sizeof...(Ts)> records() {
  return {Functions<Ts>::record()...};
}

constexpr auto kOps = records<  //
    ops::ArgReduce,             //
    ops::Attention,             //
    ops::Binary,                //
    ops::BitCast,               //
    ops::Blocked,               //
    ops::Broadcast,             //
    ops::BroadcastTo,           //
    ops::CachedAttention,       //
    ops::Cast,                  //
    ops::Chain,                 //
    ops::Concat,                //
    ops::Conv,                  //
    ops::ConvTranspose,         //
    ops::Cumulate,              //
    ops::Dequantize,            //
    ops::FixedBinary,           //
    ops::FixedConv,             //
    ops::FixedPool,             //
    ops::FixedRecurrent,        //
    ops::FromFixed,             //
    ops::Gather,                //
    ops::GatherElements,        //
    ops::GatherND,              //
    ops::GridSample,            //
    ops::If,                    //
    ops::Loop,                  //
    ops::Magnitude,             //
    ops::MatMul,                //
    ops::MatVec,                //
    ops::NarrowConv,            //
    ops::NonMaxSuppression,     //
    ops::NonZero,               //
    ops::Normalize,             //
    ops::Pad,                   //
    ops::PadBy,                 //
    ops::PiecewiseLinear,       //
    ops::Pool,                  //
    ops::Quantize,              //
    ops::Raise,                 //
    ops::Range,                 //
    ops::RankDetections,        //
    ops::Recurrent,             //
    ops::Reduce,                //
    ops::Requantize,            //
    ops::Reshape,               //
    ops::ReshapeTo,             //
    ops::Resize,                //
    ops::RoiAlign,              //
    ops::Sample,                //
    ops::ScatterElements,       //
    ops::ScatterND,             //
    ops::Select,                //
    ops::SelectDetections,      //
    ops::Separable,             //
    ops::ShapeOf,               //
    ops::Slice,                 //
    ops::SliceBetween,          //
    ops::Softmax,               //
    ops::Sparse,                //
    ops::Spliced,               //
    ops::ToFixed,               //
    ops::TopK,                  //
    ops::Transpose,             //
    ops::Unary,                 //
    ops::Unique>();

}  // namespace

const OpRecord& op_record(std::string_view name) {
  const auto* found =
      std::find_if(kOps.begin(), kOps.end(), [&](const OpRecord& op) { return op.name == name; });
  require(found != kOps.end(), "there is no op named '{}'", name);
  return *found;
}

}  // namespace sluice
