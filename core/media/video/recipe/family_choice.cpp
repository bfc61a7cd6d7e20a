#include "core/media/video/recipe/family_choice.hpp"

#include <algorithm>

#include "core/base/text.hpp"

namespace sluice {
namespace {

struct Fit {
  const Family* family = nullptr;
  Attempt attempt;
  Heads heads;
};

/// Adds to `reasons` only for a family that the model looks like.
std::optional<Fit> try_family(Fitter& fitter, Description settings, const Family& family, bool is_hinted,
                              std::string& reasons) {
  bool looks_like_it = is_hinted;
  try {
    settings.suggest(family.description());
    Fit fit{&family, fitter.prepare(std::move(settings))};
    if (!is_hinted && !family.matches(fitter.ports(fit.attempt))) return std::nullopt;
    looks_like_it = true;
    // The user's keys may be for another decoder, so here they only count as suggestions.
    Description suggested;
    suggested.suggest(fit.attempt.description);
    fit.attempt.description = suggested;
    fit.heads = fitter.try_heads(*task_of(family.description()), fit.attempt);
    std::vector<Declared> unread = fit.attempt.unread_outputs();
    std::erase_if(unread, [&](const Declared& output) { return family.leaves_unread(output); });
    if (!unread.empty()) throw Misfit("it does not explain " + to_string(unread));
    return fit;
  } catch (const Misfit& misfit) {
    if (looks_like_it) reasons += fmt::format("  {}: {}\n", family.name, misfit.what());
    return std::nullopt;
  }
}

/// Keeps those that the model's values allow.
void keep_plausible(const Fitter& fitter, std::vector<Fit>& fits) {
  std::optional<Contradiction> first;
  std::erase_if(fits, [&](const Fit& fit) {
    const std::optional<Contradiction> found = fitter.probe(fit.attempt, fit.heads);
    if (!first) first = found;
    return found.has_value();
  });
  if (fits.empty() && first) throw Contradiction(*first);
}

}  // namespace

FamilyChoice choose_family(Fitter& fitter, const Description& given, const Hints& hints,
                           const std::string& where, bool by_values) {
  Description settings = given;
  settings.suggest(hints.settings);
  FamilyChoice choice;
  std::vector<Fit> fits;
  const auto consider = [&](const Family& family, bool is_hinted) {
    if (auto fit = try_family(fitter, settings, family, is_hinted, choice.reasons))
      fits.push_back(std::move(*fit));
  };

  if (!hints.families.empty()) {
    for (const std::string& name : hints.families) {
      if (fits.empty() || hints.needs_values) consider(family_called(name), true);
    }
    // The input depends on the choice, so it matters even where the outputs are not read.
    if (fits.size() > 1) keep_plausible(fitter, fits);
    if (!fits.empty()) choice = {fits[0].family, ", which the model's metadata calls for"};
    return choice;
  }

  for (const bool is_second : {false, true}) {
    for (const Family& family : families()) {
      if (family.may_match(fitter.model().signature, fitter.model().format) &&
          family.is_second_choice() == is_second)
        consider(family, false);
    }
  }
  if (fits.empty()) return choice;
  const auto doubt_of = [&](const Fit& fit) { return fit.family->ambiguity(fitter.ports(fit.attempt)); };
  const bool is_detector = task_of(fits[0].family->description()) == Task::detect;
  if (by_values && is_detector && (fits.size() > 1 || !doubt_of(fits[0]).empty()))
    keep_plausible(fitter, fits);
  if (fits.size() > 1 && !fits[1].family->is_second_choice()) {
    std::vector<std::string> names;
    for (const Fit& fit : fits) names.emplace_back(fit.family->name);
    fail("{}: several shipped descriptions fit ({}). Name one on the first line of {}:\n\nfamily = \"{}\"\n",
         fitter.model().path, joined(names), where, names[0]);
  }
  return {fits[0].family, ", which fits the model's inputs and outputs", doubt_of(fits[0])};
}

}  // namespace sluice
