#pragma once

#include "core/graph/ops/fixed.hpp"
#include "devices/lowpower/passes/layers.hpp"

// The fixed-point ops take images of four axes, channels last. These put other layers in that form, by views.

namespace sluice::lowpower {

/// A product, but for its weights' scale.
struct ImageProduct {
  ops::Expr image;
  ops::FixedConv conv;
  Weights weights;
};

/// `x` stands for the node's data. Taps that only ever meet padding are dropped.
ImageProduct as_image_product(const Graph& graph, const Node& node, ops::Expr x);

struct ImagePool {
  ops::Expr image;
  ops::Pool pool;
  double factor = 1;  ///< on the pool's result
};

/// For a Pool or a Reduce.
ImagePool as_image_pool(const Node& node, ops::Expr x);

/// From the image that either gave to the node's own result.
ops::Expr from_image(const Graph& graph, const Node& node, ops::Expr image);

}  // namespace sluice::lowpower
