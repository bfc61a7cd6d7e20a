#pragma once

#include <string>

#include "core/media/descriptions/hints.hpp"
#include "core/media/video/recipe/fitter.hpp"

namespace sluice {

struct FamilyChoice {
  const Family* family = nullptr;  ///< null if none fits
  std::string basis;               ///< why it was chosen, as the end of a sentence
  std::string doubt;               ///< why its input might not be the model's; empty if nothing says so
  std::string reasons;             ///< a line for each family that the model looks like, but does not fit
};

/// The shipped description that explains every input and output of a model, by its metadata or else its
/// ports. `given` is the user's description, which may adjust it, and `where` is the place of that file. With
/// `by_values`, a choice that shapes leave in doubt is tried on the model's values. Throws Contradiction if
/// these rule out every family that fits, and fails if they leave several.
FamilyChoice choose_family(Fitter& fitter, const Description& given, const Hints& hints,
                           const std::string& where, bool by_values);

}  // namespace sluice
