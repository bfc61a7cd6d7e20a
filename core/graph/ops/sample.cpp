#include "core/graph/ops/sample.hpp"

#include "core/base/error.hpp"

namespace sluice::ops {

Types Sample::infer(Operands operands) const {
  constexpr int64_t kMaxSide = 16384;
  require(operands.empty(), "Sample takes no operands");
  require(batch > 0 && height > 0 && width > 0 && height <= kMaxSide && width <= kMaxSide,
          "cannot sample {} frames at {}x{}: each side must be 1 to {}", batch, width, height, kMaxSide);
  return {{Element::f32, {batch, channels(), height, width}}};
}

void Sample::evaluate(Tensors /*inputs*/, Tensors /*outputs*/) const {
  fail("{} needs the frames of a request", kName);
}

}  // namespace sluice::ops
