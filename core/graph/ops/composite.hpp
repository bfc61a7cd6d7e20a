#pragma once

#include "core/graph/ops/spatial.hpp"

// Ops that hold other ops, so that one kernel can do the work of several, or work in another layout. No
// importer makes them: passes do, for targets that ask.

namespace sluice::ops {

/// An op with one result, inside another.
struct Inner {
  Op op;
};
void save(Writer& writer, const Inner& inner);
void load(Reader& reader, Inner& inner);

/// Gives an epilogue to an op that has none of its own. Operands: the producer's, then the epilogue's.
struct Spliced {
  static constexpr std::string_view kName = "Spliced";
  Inner producer;
  Epilogue epilogue;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// How many operands the steps take.
size_t extra_operands(const Epilogue& epilogue);

/// A pointwise convolution of a depthwise one, whose epilogue takes no operands. Operands: the data, the
/// pointwise one's others, and last the depthwise weights and bias.
struct Separable {
  static constexpr std::string_view kName = "Separable";
  Conv depthwise;
  Epilogue epilogue;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// An op on images, some of which have their channels in blocks: [batch, channels / block, block, height,
/// width]. With that axis of its own, a blocked layout is one stride per axis like any other. Every operand
/// of rank 5 is such an image.
struct Blocked {
  static constexpr std::string_view kName = "Blocked";
  static constexpr size_t kRank = 5;
  Inner inner;
  int64_t block = 1;
  bool blocks_result = false;

  /// A type as the inner op sees it. The elements are in the same order.
  [[nodiscard]] Type unblocked(Type type) const;
  [[nodiscard]] std::vector<Operand> unblocked(Operands operands) const;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// A convolution of one image, of which only the pixels within `radius` of a cell that passes are needed. A
/// cell passes unless its best score is below its picture's `Sampling::least_score`. Operands: the layer's,
/// and last the best scores, f32 [1, pixels, 1].
struct Sparse {
  static constexpr std::string_view kName = "Sparse";
  Inner layer;
  int64_t radius = 0;
  bool clears = true;  ///< other pixels will be read, so those that are not computed must be zeros

  [[nodiscard]] Types infer(Operands operands) const;
  /// Computes every pixel.
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// The op within any Blocked and Spliced.
const Op& innermost(const Op& op);

}  // namespace sluice::ops
