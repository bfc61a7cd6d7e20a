#pragma once

#include "core/media/results/results.hpp"

// The elements trust the results that they are given. These fail on what an application must not give them.

namespace sluice {

void validate(const Box& box);
void validate(const std::vector<Attribute>& attributes);
/// `depth` is how deep the object lies among others.
void validate(const Object& object, int depth = 1);

}  // namespace sluice
