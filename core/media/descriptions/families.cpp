#include "core/media/descriptions/families.hpp"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <filesystem>

namespace sluice {
namespace {

constexpr std::array kFamilies{
#include "core/media/descriptions/families/shipped.inc"
};

Description own_settings(const Family& family) {
  return Description::parse(family.toml, fmt::format("the shipped description \"{}\"", family.name));
}

bool is_like(const std::string& text, const std::string& pattern) {
  return fnmatch(pattern.c_str(), text.c_str(), FNM_EXTMATCH) == 0;
}

/// The words in braces are the numbers of rows that some heads have for a picture of the ports' size.
bool is_shape(const Shape& shape, std::string pattern, const ModelPorts& ports) {
  const auto at = [&](int64_t stride) {
    return ((ports.width + stride - 1) / stride) * ((ports.height + stride - 1) / stride);
  };
  const int64_t cells = at(8) + at(16) + at(32);
  for (const auto& [word, number] : {std::pair{"{cells}", cells},
                                     {"{anchors}", 3 * cells},
                                     {"{ultraface}", 3 * at(8) + 2 * at(16) + 2 * at(32) + 3 * at(64)}}) {
    const size_t position = pattern.find(word);
    if (position != std::string::npos)
      pattern.replace(position, std::string_view(word).size(), std::to_string(number));
  }
  return std::ssize(shape) == std::count(pattern.begin(), pattern.end(), 'x') + 1 &&
         is_like(fmt::to_string(fmt::join(shape, "x")), pattern);
}

/// A pattern is a shell wildcard for a name, a space, and one for a shape such as 1x3x224x224. If `sized` is
/// null, shapes are not known yet, and only the name is tested.
bool is_met(const std::string& pattern, const Declared& port, const ModelPorts* sized) {
  const size_t space = pattern.find(' ');
  return is_like(port.name, pattern.substr(0, space)) &&
         (sized == nullptr || is_shape(port.type.shape, pattern.substr(space + 1), *sized));
}

bool all_met(const Description::Texts& patterns, std::span<const Declared> ports, const ModelPorts* sized) {
  return std::ranges::all_of(patterns, [&](const std::string& pattern) {
    return std::ranges::any_of(ports, [&](const Declared& port) { return is_met(pattern, port, sized); });
  });
}

/// Whether each pattern in one of a family's tables is met by a port.
bool meets(Description own, const std::string& table, const ModelPorts& ports) {
  return all_met(own.texts(table + ".inputs"), ports.inputs, &ports) &&
         all_met(own.texts(table + ".outputs"), ports.outputs, &ports);
}

}  // namespace

Description Family::description() const {
  Description settings = own_settings(*this);
  if (settings.has("family")) settings.suggest(named_family(settings).description());
  return settings;
}

bool Family::may_match(const Signature& signature, std::string_view format) const {
  Description own = own_settings(*this);
  return own.has("match.outputs") && !own.has("audio.rate") &&
         own.text("match.format", std::string(format)) == format &&
         all_met(own.texts("match.inputs"), signature.inputs, nullptr) &&
         all_met(own.texts("match.outputs"), signature.outputs, nullptr);
}

bool Family::matches(const ModelPorts& ports) const { return meets(own_settings(*this), "match", ports); }

bool Family::leaves_unread(const Declared& output) const {
  const ModelPorts no_picture;
  return std::ranges::any_of(own_settings(*this).texts("match.unread"), [&](const std::string& pattern) {
    return is_met(pattern, output, &no_picture);
  });
}

bool Family::is_second_choice() const {
  return own_settings(*this).text("match.choice", "first") == "second";
}

std::string Family::ambiguity(const ModelPorts& ports) const {
  Description own = own_settings(*this);
  const bool is_confirmed = !own.names_in("confirm").empty() && meets(own, "confirm", ports);
  return is_confirmed ? "" : own.text("match.doubt", "");
}

bool Family::fits_audio(const Signature& signature) const {
  const Description own = own_settings(*this);
  return own.has("audio.rate") && own.has("match.outputs") && matches({signature.inputs, signature.outputs});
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
