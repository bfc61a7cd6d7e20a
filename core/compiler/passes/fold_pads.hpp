#pragma once

#include "core/graph/graph.hpp"
#include "core/graph/ops/spatial.hpp"

namespace sluice::passes {

/// If `data` is an image padded with zeros: the convolution that does the same to the bare image.
std::optional<ops::Conv> with_padding_of(const Graph& graph, ValueId data, ops::Conv conv);

}  // namespace sluice::passes
