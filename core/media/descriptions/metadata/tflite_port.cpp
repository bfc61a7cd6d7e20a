#include "core/media/descriptions/metadata/tflite_port.hpp"

#include <algorithm>

#include "core/base/text.hpp"

namespace sluice {
namespace {

/// Every line counts here, so a blank one gets the label that TensorFlow's own files give an unused class.
Labels parse_lines(std::string_view text) {
  std::string filled;
  for (text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1); !text.empty();) {
    const std::string_view line = text.substr(0, text.find('\n'));
    filled.append(trimmed(line).empty() ? "???" : line).append("\n");
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return parse_labels(filled, {});
}

/// "en" asks for "en-GB" too.
bool is_of_locale(std::string_view given, std::string_view wanted) {
  return equal_ignoring_case(given, wanted) ||
         equal_ignoring_case(given.substr(0, given.find_first_of("-_")), wanted);
}

}  // namespace

std::vector<TflitePort> TflitePort::all(const HintedModel& model, std::string_view side) {
  const std::vector<Declared>& declared = side == "input" ? model.signature.inputs : model.signature.outputs;
  std::vector<TflitePort> ports;
  for (size_t i = 0; i + model.signature.state.size() < declared.size(); ++i)
    ports.push_back({model, side, i, declared[i]});
  return ports;
}

std::string TflitePort::position() const { return fmt::format("#{}", index_ + 1); }

std::string TflitePort::key(std::string_view name) const {
  return fmt::format("tflite/{}/{}/{}", side_, index_, name);
}

void TflitePort::suggest_numbers(std::string_view name, std::string_view setting, Hints& hints) const {
  const Description::Numbers values = numbers(name);
  if (!values.empty()) hints.settings.suggest(setting, Description::number_or_list(values), origin(name));
}

std::string TflitePort::labels_file() const {
  const std::string prefix = key("labels/");
  const std::string wanted = Description(model_->given).text("locale", "en");
  std::string first;
  Description::Texts locales;
  for (const MetadataEntry& entry : model_->signature.metadata) {
    if (!entry.key.starts_with(prefix)) continue;
    const std::string locale = entry.key.substr(prefix.size());
    if (is_of_locale(locale, wanted)) return entry.value;
    if (first.empty()) first = entry.value;
    if (!locale.empty()) locales.push_back(locale);
  }
  if (!first.empty() && model_->given.has("locale")) {
    model_->given.refuse("locale", locales.empty()
                                       ? "is of no use, since the model's labels name no locale"
                                       : "is not among those of the model's labels: " + joined(locales));
  }
  return first;
}

decltype(Hints::labels) TflitePort::labels(bool adds_background) const {
  const std::string name = labels_file();
  if (name.empty()) return nullptr;
  const Metadata metadata = model_->metadata();
  return [adds_background, from = fmt::format("{} within {}", name, model_->path),
          list = metadata.text("tflite/file/" + name), failure = metadata.text("tflite/unreadable/" + name)] {
    require(failure.empty(), Cause::bad_model,
            "cannot read {}: {}. The file may be cut short: get it again, or give the labels as labels-file",
            from, failure);
    Labels found = in_context(from, [&] { return parse_lines(list); });
    if (adds_background && found.size() == 1) found.insert(found.begin(), "background");
    return LabelSource::Found{found, from};
  };
}

}  // namespace sluice
