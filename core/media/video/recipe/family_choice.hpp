#pragma once

#include <span>
#include <string>

#include "core/media/descriptions/hints.hpp"
#include "core/media/video/recipe/fitter.hpp"

namespace sluice {

struct FamilyChoice {
  const Family* family = nullptr;  ///< null if none fits
  std::string basis;               ///< why it was chosen, as the end of a sentence
  std::string doubt;               ///< why its input might not be the model's; empty if nothing says so
  std::string reasons;             ///< a line for each family that the model looks like, but does not fit
  Description settled;             ///< what the model's values changed in the family, as suggestions
  std::string anchor_warning;      ///< empty unless the anchors are a guess
};

/// A family's description for a model with these inputs. One that takes plain bytes normalises them itself.
Description family_settings(const Family& family, std::span<const Declared> inputs);

/// The shipped description that explains every input and output of a model, by its metadata or else its
/// ports. `given` is the user's description, which may adjust it, and `where` is the place of that file.
/// Unless `task` rules out a detector, a choice that shapes leave in doubt is tried on the model's values.
/// Throws Contradiction if these rule out every family that fits, and fails if they leave several.
FamilyChoice choose_family(Fitter& fitter, const Description& given, const Hints& hints,
                           const std::string& where, std::optional<Task> task);

}  // namespace sluice
