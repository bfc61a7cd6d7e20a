#include "core/media/descriptions/families.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/media/descriptions/port_pattern.hpp"

namespace sluice {
namespace {

constexpr std::array kFamilies{
#include "core/media/descriptions/families/shipped.inc"
};

using Patterns = std::vector<PortPattern>;

/// A family's file, parsed.
struct Rules {
  explicit Rules(const Family& family)
      : own(Description::parse(family.toml, fmt::format("the shipped description \"{}\"", family.name))) {
    Description keys = own;
    const auto patterns = [&](std::string_view key) {
      const Description::Texts texts = keys.texts(key);
      return Patterns(texts.begin(), texts.end());
    };
    format = keys.text("match.format", "");
    declared = patterns("match.declared");
    inputs = patterns("match.inputs");
    outputs = patterns("match.outputs");
    unread = patterns("match.unread");
    confirming_inputs = patterns("confirm.inputs");
    confirming_outputs = patterns("confirm.outputs");
    choice = keys.choice("match.choice", {"first", "second", "last"}, Family::Choice::first);
    open_keys = keys.texts("match.by-values");
    doubt = keys.text("match.doubt", "");
    anchor_doubt = keys.text("match.anchor-doubt", "");
  }

  Description own;
  std::string format;
  Patterns declared;
  Patterns inputs;
  Patterns outputs;
  Patterns unread;
  Patterns confirming_inputs;
  Patterns confirming_outputs;
  Family::Choice choice = Family::Choice::first;
  Description::Texts open_keys;
  std::string doubt;
  std::string anchor_doubt;
};

/// Every model is held against every family, so their files are parsed only once.
const Rules& rules_of(const Family& family) {
  static const std::vector<Rules> kRules(kFamilies.begin(), kFamilies.end());
  return kRules.at(std::ranges::find(kFamilies, family.name, &Family::name) - kFamilies.begin());
}

bool all_met(const Patterns& patterns, std::span<const Declared> ports, int width = 0, int height = 0) {
  return std::ranges::all_of(
      patterns, [&](const PortPattern& pattern) { return pattern.is_met(ports, width, height); });
}

bool all_met(const Patterns& inputs, const Patterns& outputs, const ModelPorts& ports) {
  return all_met(inputs, ports.inputs, ports.width, ports.height) &&
         all_met(outputs, ports.outputs, ports.width, ports.height);
}

}  // namespace

Description Family::description() const {
  Description settings = rules_of(*this).own;
  if (settings.has("family")) settings.suggest(named_family(settings).description());
  return settings;
}

bool Family::may_match(const Signature& signature, std::string_view format) const {
  const Rules& rules = rules_of(*this);
  return !rules.outputs.empty() && !rules.own.has("audio.rate") &&
         (rules.format.empty() || rules.format == format) && all_met(rules.declared, signature.inputs) &&
         rules.outputs.size() <= signature.outputs.size() &&
         std::ranges::all_of(rules.inputs,
                             [&](const PortPattern& input) { return input.is_named(signature.inputs); }) &&
         std::ranges::all_of(rules.outputs,
                             [&](const PortPattern& output) { return output.may_be_met(signature.outputs); });
}

bool Family::matches(const ModelPorts& ports) const {
  return all_met(rules_of(*this).inputs, rules_of(*this).outputs, ports);
}

bool Family::leaves_unread(const Declared& output) const {
  return std::ranges::any_of(rules_of(*this).unread, [&](const PortPattern& pattern) {
    return pattern.is_met({&output, 1}, 0, 0);
  });
}

Family::Choice Family::choice() const { return rules_of(*this).choice; }

const Description::Texts& Family::open_keys() const { return rules_of(*this).open_keys; }

std::string Family::ambiguity(const ModelPorts& ports) const {
  const Rules& rules = rules_of(*this);
  const bool is_confirmed = !rules.own.names_in("confirm").empty() &&
                            all_met(rules.confirming_inputs, rules.confirming_outputs, ports);
  return is_confirmed ? "" : rules.doubt;
}

const std::string& Family::anchor_doubt() const { return rules_of(*this).anchor_doubt; }

bool Family::fits_audio(const Signature& signature) const {
  const Rules& rules = rules_of(*this);
  return rules.own.has("audio.rate") && !rules.outputs.empty() &&
         matches({signature.inputs, signature.outputs});
}

std::span<const Family> families() { return kFamilies; }

const Family& named_family(Description description) {
  std::vector<std::string_view> names;
  for (const Family& family : kFamilies) names.push_back(family.name);
  return kFamilies.at(description.choice("family", names, 0));
}

const Family& family_called(std::string_view name) {
  Description naming;
  naming.suggest("family", std::string(name), "Sluice");
  return named_family(naming);
}

bool describes_audio(const Description& given, const Signature& signature) {
  if (!given.names_in("audio").empty()) return true;
  if (given.has("family")) return named_family(given).description().has("audio.rate");
  return std::ranges::any_of(kFamilies, [&](const Family& family) { return family.fits_audio(signature); });
}

std::string usual_description(const std::string& model_path) {
  return std::filesystem::path(model_path).replace_extension(".toml");
}

std::string find_description(const std::string& model_path, const std::string& given) {
  if (!given.empty()) return given;
  std::error_code error;
  for (const std::string& path : {usual_description(model_path), model_path + ".toml"}) {
    if (std::filesystem::exists(path, error)) return path;
  }
  return {};
}

}  // namespace sluice
