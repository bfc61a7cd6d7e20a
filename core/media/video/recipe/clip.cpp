#include "core/media/video/recipe/clip.hpp"

namespace sluice {

Shape Clip::shape_from(Shape picture, const FrameInput& fed) const {
  if (time_axis) {
    picture.insert(picture.begin() + static_cast<ptrdiff_t>(*time_axis), frames);
  } else if (frames > 1 && fed.later_inputs.empty()) {
    picture[fed.channels_last ? 3 : 1] *= frames;
  }
  return picture;
}

Clip read_clip(Description& description, std::optional<size_t> time_axis, std::span<const uint32_t> rivals,
               Shape& shape, FrameInput& fed) {
  constexpr int kMostFrames = 128;
  constexpr auto kKeys = std::to_array<std::string_view>({"frames", "stride"});
  description.allow_only("clip", kKeys);
  Clip clip{.time_axis = time_axis};
  if (!time_axis && description.names_in("clip").empty()) return clip;
  const int64_t declared = time_axis ? shape[*time_axis] : kDynamic;
  if (declared != kDynamic)
    description.suggest("clip.frames", static_cast<double>(declared), "the model's input");
  if (!description.has("clip.frames")) throw Misfit("clip.frames must say how many frames the model takes");
  clip.frames = description.integer("clip.frames", 1, 1, kMostFrames);
  clip.stride = description.integer("clip.stride", 1, 1, 1000);
  if (shape[0] != 1 && shape[0] != kDynamic)
    throw Misfit(fmt::format("the model takes {} clips a run, and must take 1", shape[0]));

  const auto misfit = [&] {
    return Misfit(
        fmt::format("clip.frames is {}, but the model's input is {}", clip.frames, to_string(shape)));
  };
  int64_t& channels = shape[fed.channels_last ? 3 : 1];
  if (time_axis) {
    if (declared != kDynamic && declared != clip.frames) throw misfit();
    if (time_axis == 2) fed.clip_order = {1, 0, 2, 3};
    shape.erase(shape.begin() + static_cast<ptrdiff_t>(*time_axis));
  } else if (std::ssize(rivals) + 1 == clip.frames) {
    fed.later_inputs.assign(rivals.begin(), rivals.end());
  } else {
    if (channels != clip.frames && channels != int64_t{3} * clip.frames) throw misfit();
    channels /= clip.frames;
    if (fed.channels_last) fed.clip_order = {2, 3, 0, 1};
  }
  return clip;
}

}  // namespace sluice
