#include "core/media/video/recipe/family_choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/text.hpp"

namespace sluice {
namespace {

using Choice = Family::Choice;

struct Fit {
  const Family* family = nullptr;
  Description settled;
  Attempt attempt;
  Heads heads;
};

/// Holds the shipped descriptions against one model.
class FamilyChooser {
 public:
  FamilyChooser(Fitter& fitter, const Description& given, const Hints& hints, const std::string& where,
                std::optional<Task> task)
      : fitter_(fitter), known_(given), where_(where), task_(task ? task : task_of(given)) {
    known_.suggest(hints.settings);
  }

  FamilyChoice by_metadata(const Hints& hints) {
    for (const std::string& name : hints.families) {
      if (fits_.empty() || hints.needs_values) consider(family_called(name), true);
    }
    // The input depends on the choice, so it matters even where the outputs are not read.
    if (fits_.size() > 1) keep_plausible();
    if (fits_.empty()) return {.reasons = reasons_};
    return {.family = fits_[0].family,
            .basis = ", which the model's metadata calls for",
            .settled = fits_[0].settled};
  }

  FamilyChoice by_ports(bool by_values) {
    const bool may_detect = by_values && task_of(known_).value_or(Task::detect) == Task::detect;
    consider_all(Choice::first);
    consider_all(Choice::second);
    if (fits_.empty() && may_detect) consider_all(Choice::last);
    if (by_values && needs_values()) keep_plausible();
    if (fits_.empty()) {
      const std::string reasons = reasons_;
      return {.reasons = reasons + fitting_transform()};
    }

    Description::Texts rivals;
    for (const Fit& fit : fits_) {
      if (fit.family->choice() == fits_[0].family->choice()) rivals.emplace_back(fit.family->name);
    }
    require(
        rivals.size() == 1,
        "{}: several shipped descriptions fit ({}). Name one on the first line of {}:\n\nfamily = \"{}\"\n",
        fitter_.model().path, joined(rivals), where_, rivals[0]);
    const Fit& fit = fits_[0];
    return {.family = fit.family,
            .basis = ", which fits the model's inputs and outputs",
            .doubt = doubt_of(fit),
            .settled = fit.settled,
            .anchor_warning = anchor_warning(*fit.family)};
  }

 private:
  [[nodiscard]] Attempt prepare(const Family& family, const Description& settled) {
    Description settings = known_;
    settings.suggest(settled);
    settings.suggest(family_settings(family, fitter_.model().signature.inputs));
    return fitter_.prepare(std::move(settings));
  }

  /// Throws Misfit unless the heads read every output.
  void make_heads(Fit& fit) {
    // The user's keys may be for another decoder, so here they only count as suggestions.
    Description suggested;
    suggested.suggest(fit.attempt.description);
    fit.attempt.description = suggested;
    fit.heads = fitter_.try_heads(*task_of(fit.family->description()), fit.attempt);
    std::vector<Declared> unread = fit.attempt.unread_outputs();
    std::erase_if(unread, [&](const Declared& output) { return fit.family->leaves_unread(output); });
    if (!unread.empty()) throw Misfit("it does not explain " + to_string(unread));
  }

  /// Gives a reason only for a family that the model looks like.
  void consider(const Family& family, bool is_hinted) {
    bool looks_like_it = is_hinted;
    try {
      Fit fit{.family = &family, .attempt = prepare(family, {})};
      if (!is_hinted && !family.matches(fitter_.ports(fit.attempt))) return;
      looks_like_it = true;
      make_heads(fit);
      fits_.push_back(std::move(fit));
    } catch (const Misfit& misfit) {
      if (looks_like_it) add_reason(family, misfit);
    }
  }

  void consider_all(Choice rank) {
    for (const Family& family : families()) {
      if (family.choice() != rank || !family.may_match(fitter_.model().signature, fitter_.model().format))
        continue;
      // Segmenters' outputs have the shapes of pictures too.
      if (task_.value_or(Task::transform) == Task::transform ||
          task_of(family.description()) != Task::transform)
        consider(family, false);
    }
  }

  /// A line about one that `consider_all` passed over, if any fits.
  std::string fitting_transform() {
    if (task_.value_or(Task::transform) == Task::transform) return {};
    for (const Family& family : families()) {
      if (task_of(family.description()) != Task::transform ||
          !family.may_match(fitter_.model().signature, fitter_.model().format))
        continue;
      consider(family, false);
      if (!fits_.empty()) return fmt::format("  {} fits, but is for sluicetransform\n", family.name);
    }
    return {};
  }

  void add_reason(const Family& family, const Error& error) {
    constexpr int kMostReasons = 3;
    if (std::ranges::count(reasons_, '\n') < kMostReasons)
      reasons_ += fmt::format("  {}: {}\n", family.name, error.what());
  }

  [[nodiscard]] std::string doubt_of(const Fit& fit) const {
    return fit.family->ambiguity(fitter_.ports(fit.attempt));
  }

  [[nodiscard]] bool needs_values() const {
    if (fits_.empty() || task_of(fits_[0].family->description()) != Task::detect) return false;
    const Family& family = *fits_[0].family;
    return fits_.size() > 1 || family.choice() != Choice::first || !family.open_keys().empty() ||
           !doubt_of(fits_[0]).empty();
  }

  /// Whether a remedy sets only what the family leaves open, and nothing that is already decided.
  [[nodiscard]] bool is_open(const Fit& fit, Description remedy) const {
    const Description::Texts& open = fit.family->open_keys();
    return remedy.tables() == Description::Texts{"detect"} &&
           std::ranges::all_of(remedy.names_in("detect"), [&](const std::string& name) {
             const std::string key = "detect." + name;
             const std::string setting = remedy.is_text(key) ? name + "=" + remedy.text(key, "") : name;
             return !known_.has(key) && !fit.settled.has(key) &&
                    std::ranges::count(open, name) + std::ranges::count(open, setting) > 0;
           });
  }

  /// Applies a contradiction's remedy, if just one is open.
  bool settle(Fit& fit, const Contradiction& found) {
    std::vector<Description> remedies;
    for (const std::string& toml : found.remedies) {
      Description remedy = Description::parse(toml, "the model's values");
      if (is_open(fit, remedy)) remedies.push_back(std::move(remedy));
    }
    if (remedies.size() != 1) return false;
    fit.settled.suggest(remedies[0]);
    try {
      fit.attempt = prepare(*fit.family, fit.settled);
      make_heads(fit);
      return true;
    } catch (const Misfit&) {
      return false;
    }
  }

  /// Keeps the fits that the model's values allow, and stops at the best rank that has one.
  void keep_plausible() {
    std::optional<Contradiction> first;
    std::vector<Fit> kept;
    for (Fit& fit : fits_) {
      if (!kept.empty() && kept[0].family->choice() != fit.family->choice()) break;
      std::optional<Contradiction> found = fitter_.probe(fit.attempt, fit.heads);
      while (found && settle(fit, *found)) found = fitter_.probe(fit.attempt, fit.heads);
      if (!found) {
        kept.push_back(std::move(fit));
      } else if (fit.family->choice() == Choice::last) {
        add_reason(*fit.family, *found);
      } else if (!first) {
        first = found;
      }
    }
    fits_ = std::move(kept);
    if (fits_.empty() && first) throw Contradiction(*first);
  }

  [[nodiscard]] std::string anchor_warning(const Family& family) const {
    Description settings = family.description();
    const std::string key =
        settings.has("detect.anchor-sizes") ? "detect.anchor-sizes" : "detect.anchor-scale";
    if (family.anchor_doubt().empty() || known_.has(key) || known_.has("detect.anchors")) return {};
    Description lines;
    lines.settle(key, Description::number_or_list(settings.numbers(key, {})));
    return fmt::format(
        "{} does not say what its anchors are, so it gets those of the shipped description \"{}\", and its "
        "boxes are wrong if it was trained with others. {} To end this warning, put these lines in {} and "
        "correct them if need be:\n\n{}",
        fitter_.model().path, family.name, family.anchor_doubt(), where_, lines.to_toml());
  }

  Fitter& fitter_;
  Description known_;  // the user's keys, then the metadata's
  const std::string& where_;
  std::optional<Task> task_;
  std::vector<Fit> fits_;
  std::string reasons_;
};

}  // namespace

Description family_settings(const Family& family, std::span<const Declared> inputs) {
  Description settings;
  const Declared& picture = inputs[picture_input_of(inputs)];
  if (picture.type.element == Element::u8 && !picture.quantisation)
    settings.suggest(Description::parse("[input]\nrange = [0, 255]\nmean = 0\nstd = 1", "the model's input"));
  settings.suggest(family.description());
  return settings;
}

FamilyChoice choose_family(Fitter& fitter, const Description& given, const Hints& hints,
                           const std::string& where, std::optional<Task> task) {
  FamilyChooser chooser(fitter, given, hints, where, task);
  const bool by_values = task.value_or(Task::detect) == Task::detect;
  return hints.families.empty() ? chooser.by_ports(by_values) : chooser.by_metadata(hints);
}

}  // namespace sluice
