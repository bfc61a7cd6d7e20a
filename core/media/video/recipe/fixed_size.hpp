#pragma once

#include "core/media/video/recipe/picture_input.hpp"
#include "core/runtime/model.hpp"

namespace sluice {

/// Tells where a model's graph is fixed at its declared size. A graph may import at another size and still
/// hold constants for its own, so it is also imported at a much larger one, and each node must keep up. The
/// model must outlive the result.
SizeCheck size_check(const Model& model);

}  // namespace sluice
