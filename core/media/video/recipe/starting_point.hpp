#pragma once

#include <optional>
#include <string>

#include "core/media/video/recipe/fitter.hpp"

namespace sluice {

/// What to tell the user of a model that nothing describes: a description to save in `where` and edit, which
/// was tried and fits the model, or else why there is none. Without a `task`, any will do.
std::string starting_point(Fitter& fitter, std::optional<Task> task, const std::string& where);

}  // namespace sluice
