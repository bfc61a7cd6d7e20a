#include "core/media/audio/ports.hpp"

#include <algorithm>
#include <cmath>

#include "core/media/decoders/decoder.hpp"

namespace sluice {
namespace {

/// Gives the sizes of `features`, in order, to the last axes of `declared` that can take them, and 1 to the
/// others. Sizes of 1 need no axis.
std::optional<Shape> fitted(Shape declared, Shape features) {
  std::erase(features, 1);
  if (declared.empty()) return features.empty() ? std::optional(declared) : std::nullopt;
  const int64_t last = declared.back();
  declared.pop_back();
  for (const int64_t size : {features.empty() ? 1 : features.back(), int64_t{1}}) {
    if (last != size && last != kDynamic) continue;
    std::optional<Shape> shape = fitted(declared, {features.begin(), features.end() - (size == 1 ? 0 : 1)});
    if (!shape) continue;
    shape->push_back(size);
    return shape;
  }
  return std::nullopt;
}

}  // namespace

size_t read_audio_input(Description& description, const Signature& signature,
                        const std::vector<StatePorts>& state) {
  std::vector<Declared> free;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const Declared& input = signature.inputs[i];
    if (std::ranges::count(state, i, &StatePorts::input) == 0 && !description.has("constants." + input.name))
      free.push_back(input);
  }
  if (free.empty()) throw Misfit("no input is left for the audio");
  description.suggest("audio.input", free[0].name, "the model's inputs");
  const Declared& input =
      free[port_named(description, "audio.input", free, description.text("audio.input", ""))];
  if (!is_float(input.type.element) && !input.quantisation)
    throw Misfit(
        fmt::format("input \"{}\" is {}, but audio needs floats", input.name, to_string(input.type)));
  for (const std::string& name : description.names_in("constants")) {
    if (description.states("constants." + name))
      port_named(description, "constants." + name, signature.inputs, name);
  }
  return port_named(description, "audio.input", signature.inputs, input.name);
}

size_t read_output(Description& description, const std::string& key, const Signature& signature,
                   const std::vector<StatePorts>& state) {
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    if (std::ranges::count(state, i, &StatePorts::output) == 0)
      description.suggest(key, signature.outputs[i].name, "the model's outputs");
  }
  if (!description.has(key)) throw Misfit("every output is state");
  return port_named(description, key, signature.outputs, description.text(key, ""));
}

Shape read_audio_shape(Description& description, const Declared& input, const Shape& features) {
  Shape declared = input.has_shape ? input.type.shape : Shape(features.size() + 1, kDynamic);
  if (description.has("audio.shape")) {
    declared.clear();
    for (const double size : description.numbers("audio.shape", {})) {
      if (size < 1 || size > INT32_MAX || size != std::floor(size) || declared.size() == kMaxRank)
        description.refuse("audio.shape", "must be the input's sizes, such as [1, 100, 40]");
      declared.push_back(static_cast<int64_t>(size));
    }
  }
  const std::optional<Shape> shape = fitted(declared, features);
  if (!shape) {
    throw Misfit(fmt::format("a window gives {} values, but input \"{}\" takes {}", to_string(features),
                             input.name, to_string(declared)));
  }
  description.settle("audio.shape", Description::Numbers(shape->begin(), shape->end()));
  return *shape;
}

InputBinding read_binding(Description& description, const Declared& input, bool is_state) {
  Shape shape = input.type.shape;
  std::ranges::replace(shape, kDynamic, 1);
  const std::string key = "constants." + input.name;
  if (is_state && description.states(key)) description.refuse(key, "is also state");
  if (is_state) return {shape};
  if (!description.has(key)) {
    throw Misfit(
        fmt::format("input \"{}\" needs a value under [constants], or an output under [state]", input.name));
  }
  const Description::Numbers numbers = description.numbers(key, {});
  if (!input.has_shape && numbers.size() > 1) shape = {std::ssize(numbers)};
  if (!shape.empty() && input.has_shape && input.type.shape.back() == kDynamic)
    shape.back() = std::ssize(numbers);
  if (numbers.size() != 1 && std::ssize(numbers) != element_count(shape))
    throw Misfit(
        fmt::format("{} has {} numbers, but that input is {}", key, numbers.size(), to_string(input.type)));
  const Tensor value({Element::f64, shape});
  for (int64_t i = 0; i < value.count(); ++i) value.as<double>()[i] = numbers[i % numbers.size()];
  return {shape, value.cast(input.quantisation ? Element::f32 : input.type.element)};
}

}  // namespace sluice
