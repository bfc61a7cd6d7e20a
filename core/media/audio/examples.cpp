#include "core/media/audio/examples.hpp"

#include <algorithm>

#include "core/compiler/quantise/signals.hpp"

namespace sluice {

Example example_of(const AudioRecipe& recipe, std::span<const float> samples) {
  Example example(recipe.inputs.inputs.size());
  std::vector<float>& values = example[recipe.input];
  const auto add = [&](const Excerpt& excerpt) {
    for (int64_t i = 0; i < excerpt.windows; ++i)
      std::ranges::copy(recipe.feed(excerpt, i)[recipe.input].to_floats(), std::back_inserter(values));
  };
  Windower windower(recipe.framing);
  add(windower.push(samples));
  if (values.empty()) add(windower.finish(1));
  return example;
}

Scaling scaling_for(const AudioRecipe& recipe, Scaling given) {
  constexpr uint32_t kSounds = 48;
  constexpr int64_t kMostWindows = 12;
  given.factors.resize(recipe.inputs.inputs.size());
  if (!recipe.features.is_framed() || !given.ranges.empty() || !given.examples.empty()) return given;
  const Framing& framing = recipe.framing;
  const int64_t windows = std::clamp<int64_t>(framing.rate / 4 / framing.window, 1, kMostWindows);
  const int64_t length = framing.window + (windows - 1) * framing.hop;
  for (uint32_t sound = 0; sound < kSounds; ++sound)
    given.examples.push_back(example_of(recipe, generated_signal(sound, length)));
  given.examples.push_back(example_of(recipe, std::vector<float>(length)));
  return given;
}

}  // namespace sluice
