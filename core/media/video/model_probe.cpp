#include "core/media/video/model_probe.hpp"

#include <algorithm>

#include "core/media/video/recipe/fixed_size.hpp"

namespace sluice {

bool are_as_described(const Types& compiled, const Types& described) {
  const auto same_size = [](int64_t size, int64_t expected) {
    return size == expected || expected == kDynamic;
  };
  return std::ranges::equal(compiled, described, [&](const Type& type, const Type& expected) {
    return type.element == expected.element && std::ranges::equal(type.shape, expected.shape, same_size);
  });
}

Types infer_outputs(const Model& model, const Specialisation& inputs) {
  try {
    return model.output_types(inputs);
  } catch (const NeedsValues&) {
    fail(Cause::bad_model, "{}: the shapes in this model depend on the values of its picture", model.path());
  }
}

Frame test_card(int number, std::vector<uint8_t>& pixels) {
  constexpr int kSide = 32;
  pixels.resize(kSide * kSide);
  for (int i = 0; i < kSide * kSide; ++i)
    pixels[i] = static_cast<uint8_t>((i * (7 + 2 * number)) % (255 - 40 * (number % 5)));
  return {.width = kSide,
          .height = kSide,
          .model = ColourModel::grey,
          .components = {{{pixels.data(), kSide}}},
          .full_range = true};
}

std::shared_ptr<const Executable> ModelProbe::compile(const PictureInput& input) {
  return kept_.emplace_back(model_.compile(input.specialisation(input.batch()), device_, options_));
}

std::vector<Tensor> ModelProbe::run(const PictureInput& input, const Sampling& picture) {
  const auto request = compile(input)->create_request();
  std::vector<Tensor> outputs;
  for (const Tensor& output : request->run({}, std::vector(input.clip.frames, picture)))
    outputs.push_back(Tensor::copy_of(output.type(), output.data()));
  return outputs;
}

ModelOutline ModelProbe::outline() {
  ModelOutline outline{model_.path(), model_.signature(),
                       [this](const Specialisation& inputs) { return infer_outputs(model_, inputs); }};
  outline.run = [this](const PictureInput& input) {
    std::vector<uint8_t> pixels;
    const Frame frame = test_card(0, pixels);
    return run(input, {frame, {0, 0, frame.width, frame.height}, {0, 0, input.width(), input.height()}});
  };
  outline.check_size = size_check(model_);
  outline.format = model_.signature().format;
  for (size_t i = 0; i < model_.saved_shapes().size(); ++i) {
    Declared& input = outline.signature.inputs.at(i);
    input.type.shape = model_.saved_shapes()[i];
    input.has_shape = true;
  }
  return outline;
}

}  // namespace sluice
