#include "core/media/audio/chunk_check.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/compiler/passes/passes.hpp"
#include "core/graph/interpret.hpp"
#include "core/media/descriptions/description.hpp"

namespace sluice {
namespace {

std::vector<Tensor> arguments_for(const Graph& graph, std::vector<Tensor> given) {
  given.resize(graph.inputs().size());
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i]) given[i] = Tensor(graph.type(graph.inputs()[i].value));
  }
  return given;
}

/// The recipe's output for each window of the samples, one after another, by the reference semantics.
std::vector<float> reference_outputs(const Model& model, const AudioRecipe& recipe,
                                     std::span<const float> samples) {
  std::vector<StatePorts> state = recipe.inputs.state;
  const Graph graph = passes::carry_sequences(model.import(recipe.inputs), state);
  const Excerpt excerpt = Windower(recipe.framing).push(samples);
  std::vector<Tensor> outputs;
  std::vector<float> all;
  for (int64_t index = 0; index < excerpt.windows; ++index) {
    std::vector<Tensor> inputs = arguments_for(graph, recipe.feed(excerpt, index));
    for (size_t i = 0; i < state.size() && index > 0; ++i) inputs[state[i].input] = outputs[state[i].output];
    outputs = interpret(graph, inputs);
    for (const float value : outputs[recipe.output].to_floats()) all.push_back(value);
  }
  return all;
}

/// `whole` has results either for both windows or, from a model that gives only its latest, for the second.
bool agree(std::span<const float> chunked, std::span<const float> whole) {
  if (whole.size() != chunked.size() && 2 * whole.size() != chunked.size()) return false;
  return std::ranges::equal(chunked.last(whole.size()), whole,
                            [](float a, float b) { return std::abs(a - b) <= 1e-3F * (1 + std::abs(b)); });
}

}  // namespace

std::string check_chunks(const Model& model, AudioRecipe recipe) {
  std::vector<float> noise(2 * recipe.framing.window);
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): the same verdict on every run
  for (float& sample : noise) sample = std::uniform_real_distribution<float>(-0.3F, 0.3F)(random);
  recipe.framing.ends = Ends::zeros;
  const std::vector<float> chunked = reference_outputs(model, recipe, noise);

  const Shape shape = recipe.input_type.shape;
  const int64_t steps = recipe.features.steps(recipe.framing.span());
  recipe.framing.window = recipe.framing.hop = std::ssize(noise);
  bool compared = false;
  // Any axis of that size may be time: with one step to a window, so may the batch's.
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != steps) continue;
    recipe.input_type.shape = shape;
    recipe.input_type.shape[axis] = recipe.features.steps(recipe.framing.span());
    recipe.inputs.inputs[recipe.input].shape = recipe.input_type.shape;
    try {
      const std::vector<float> whole = reference_outputs(model, recipe, noise);
      if (agree(chunked, whole))
        return "the model's sequences continue from window to window; on noise that gives what the whole "
               "does";
      // A loop with a fixed number of turns has not read the second window.
      compared = compared || !agree(std::span(chunked).first(chunked.size() / 2), whole);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the model fixes this axis
    }
  }
  if (compared) {
    throw Misfit(
        "two windows, one after the other, do not give what they give together, so its sequences cannot "
        "continue. A loop may run along another axis than time, or a layer may need audio.context");
  }
  return "the model's sequences continue from window to window; it takes only this length, so that was not "
         "compared with a whole sequence";
}

}  // namespace sluice
