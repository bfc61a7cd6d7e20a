#include "core/media/descriptions/families.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/base/text.hpp"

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

/// A pattern is a shell wildcard for a name, a space, and one for a shape such as 1x3x224x224.
template <class Test>
bool is_met(const std::string& pattern, const Declared& port, const Test& has_shape) {
  const size_t space = pattern.find(' ');
  return is_like(port.name, pattern.substr(0, space)) &&
         has_shape(port.type.shape, pattern.substr(space + 1));
}

template <class Test>
bool all_met(Description& description, std::string_view key, std::span<const Declared> ports,
             const Test& has_shape) {
  return std::ranges::all_of(description.texts(key), [&](const std::string& pattern) {
    return std::ranges::any_of(ports, [&](const Declared& port) { return is_met(pattern, port, has_shape); });
  });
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
  Description::Texts sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return std::ssize(shape) == std::count(pattern.begin(), pattern.end(), 'x') + 1 &&
         is_like(joined(sizes, "x"), pattern);
}

/// Whether each pattern in one of the family's tables is met by a port.
bool meets(const Family& family, const std::string& table, const ModelPorts& ports) {
  const auto has_shape = [&](const Shape& shape, const std::string& sizes) {
    return is_shape(shape, sizes, ports);
  };
  Description own = own_settings(family);
  return all_met(own, table + ".inputs", ports.inputs, has_shape) &&
         all_met(own, table + ".outputs", ports.outputs, has_shape);
}

}  // namespace

Description Family::description() const {
  Description settings = own_settings(*this);
  if (settings.has("family")) settings.suggest(named_family(settings).description());
  return settings;
}

bool Family::may_match(const Signature& signature, std::string_view format) const {
  Description own = own_settings(*this);
  const auto any = [](const Shape& /*shape*/, const std::string& /*pattern*/) { return true; };
  return own.has("match.outputs") && !own.has("audio.rate") &&
         own.text("match.format", std::string(format)) == format &&
         all_met(own, "match.inputs", signature.inputs, any) &&
         all_met(own, "match.outputs", signature.outputs, any);
}

bool Family::matches(const ModelPorts& ports) const { return meets(*this, "match", ports); }

bool Family::leaves_unread(const Declared& output) const {
  return std::ranges::any_of(own_settings(*this).texts("match.unread"), [&](const std::string& pattern) {
    return is_met(pattern, output,
                  [](const Shape& shape, const std::string& sizes) { return is_shape(shape, sizes, {}); });
  });
}

bool Family::is_second_choice() const {
  return own_settings(*this).text("match.choice", "first") == "second";
}

std::string Family::ambiguity(const ModelPorts& ports) const {
  Description own = own_settings(*this);
  const bool is_confirmed = !own.names_in("confirm").empty() && meets(*this, "confirm", ports);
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
