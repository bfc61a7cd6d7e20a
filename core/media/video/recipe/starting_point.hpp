#pragma once

#include <optional>
#include <string>

#include "core/media/video/recipe/fitter.hpp"

namespace sluice {

/// TOML for [input] and [constants] with which a model of these inputs runs, rightly or not.
std::string input_tables(const std::vector<Declared>& inputs, bool is_letterboxed);
/// TOML for the heads that these outputs suggest, the likeliest first. They may not fit.
std::vector<std::string> likely_tables(Task task, const DecoderInputs& model);

/// What to tell the user of a model that nothing describes: a description to save in `where` and edit, which
/// was tried and fits the model, or else why there is none. Without a `task`, any will do.
std::string starting_point(Fitter& fitter, std::optional<Task> task, const std::string& where);

}  // namespace sluice
