#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/media/results/results.hpp"

namespace sluice {

/// Whether the stage may add an object or a mask of any of these labels or class numbers.
bool can_give(const Stage& stage, const std::vector<std::string>& classes);

/// Fails on a label or class number that none of the stages can give. `setting` is what names them, such as
/// "blur".
void require_given(std::span<const Stage> stages, const std::vector<std::string>& classes,
                   std::string_view setting);
/// The same for the stages that a frame has passed. Any class will do if the results are open-ended.
void require_given(const FrameResults& results, const std::vector<std::string>& classes,
                   std::string_view setting);

}  // namespace sluice
