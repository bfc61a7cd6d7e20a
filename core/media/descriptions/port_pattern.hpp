#pragma once

#include <string>

#include "core/graph/type.hpp"

// The shell wildcards by which descriptions name a model's inputs and outputs.

namespace sluice {

bool is_name_like(const std::string& name, const std::string& pattern);
/// The pattern is one such as "1x*x4". No wildcard stands for more than one axis.
bool is_shape_like(const Shape& shape, const std::string& pattern);

}  // namespace sluice
