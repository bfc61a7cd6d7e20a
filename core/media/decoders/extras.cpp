#include "core/media/decoders/extras.hpp"

#include <algorithm>

namespace sluice {
namespace {

constexpr int kMaxValues = 4096;

bool lies_on(const Shape& shape, const Grid& grid) {
  const auto starts_at = [&](size_t axis) {
    return shape[axis] == grid.rows && shape[axis + 1] == grid.columns;
  };
  return starts_at(1) || starts_at(2);
}

}  // namespace

Extras read_extras(Description& description, const DecoderInputs& model) {
  const bool has_prototypes =
      model.outputs.size() == 2 && model.outputs[0].type.rank() != 4 && model.outputs[1].type.rank() == 4;
  return description.choice("detect.extras", {"none", "keypoints", "mask", "angle"},
                            has_prototypes ? Extras::mask : Extras::none);
}

std::string usual_output(const DecoderInputs& model, Extras extras) {
  const bool is_second =
      extras == Extras::mask && model.outputs.size() > 1 && model.outputs[0].type.rank() == 4;
  return model.outputs.at(is_second ? 1 : 0).name;
}

int read_keypoint_count(Description& description) {
  return description.integer("detect.keypoints", 17, 1, kMaxValues);
}

Prototypes read_prototypes(Description& description, const DecoderInputs& model,
                           std::span<const Grid> grids) {
  const auto usual = std::ranges::find_if(model.outputs, [&](const Declared& output) {
    return output.type.rank() == 4 &&
           std::ranges::none_of(grids, [&](const Grid& grid) { return lies_on(output.type.shape, grid); });
  });
  const size_t output = model.output(
      description.text("detect.prototypes", usual != model.outputs.end() ? usual->name : "output1"));
  const Shape& shape = model.outputs[output].type.shape;
  const std::string needed = fmt::format("[{},prototypes,rows,columns]", model.batch);
  if (shape.size() != 4 || !model.is_fixed_batch(shape)) model.misfit(output, needed);
  // The planes are the two axes that have the input's proportions.
  const auto is_plane = [&](size_t axis) {
    return shape[axis] * model.width == shape[axis + 1] * model.height;
  };
  const bool channels_last = is_plane(1) && !is_plane(2);
  const auto size = [&](size_t first, size_t last) {
    return static_cast<int>(shape[channels_last ? last : first]);
  };
  if (size(1, 3) > kMaxValues) model.misfit(output, needed);
  return {output, size(1, 3), size(2, 1), size(3, 2), channels_last};
}

}  // namespace sluice
