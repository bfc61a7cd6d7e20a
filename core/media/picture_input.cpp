#include "core/media/picture_input.hpp"

#include <algorithm>
#include <cmath>

namespace sluice {
namespace {

constexpr int kMaxSide = 16384;

enum class Layout : uint8_t { nchw, nhwc };

using PerChannel = std::array<double, 3>;

bool could_be_channels(int64_t size) { return size == 1 || size == 3; }

int64_t read_side(Description& description, std::string_view key, int64_t declared) {
  if (declared != kDynamic) {
    if (description.states(key) && description.integer(key, 1, 1, kMaxSide) != declared) {
      description.refuse(key, fmt::format("differs from the model's, which is fixed at {}", declared));
    }
    if (declared < 1 || declared > kMaxSide) {
      throw Misfit(fmt::format("{} is {}; it must be from 1 to {}", key, declared, kMaxSide));
    }
    description.settle(key, static_cast<double>(declared));
    return declared;
  }
  if (!description.has(key))
    throw Misfit(fmt::format("the model leaves its size open, so {} is needed", key));
  return description.integer(key, 1, 1, kMaxSide);
}

PerChannel read_per_channel(Description& description, std::string_view key, double fallback,
                            int64_t channels) {
  const Description::Numbers values = description.numbers(key, {fallback});
  if (values.size() == 1) return {values[0], values[0], values[0]};
  if (std::ssize(values) != channels) {
    description.refuse(key, fmt::format("has {} numbers for {} channels", values.size(), channels));
  }
  return {values[0], values[1], values[2]};
}

bool all_within(const PerChannel& values, double least, double most) {
  return std::all_of(values.begin(), values.end(), [&](double v) { return v >= least && v <= most; });
}

void read_levels(Description& description, ops::Sample& sample) {
  constexpr double kHuge = 1e9;
  const PerChannel pad = read_per_channel(description, "input.pad", 0, sample.channels());
  if (!all_within(pad, 0, 255)) description.refuse("input.pad", "must be from 0 to 255");
  const Description::Numbers range = description.numbers("input.range", {0, 255});
  if (range.size() != 2 || range[1] - range[0] < 1 / kHuge || range[0] < -kHuge || range[1] > kHuge) {
    description.refuse("input.range", "must be the values of black and of white, such as [0, 1]");
  }
  const PerChannel mean = read_per_channel(description, "input.mean", 0, sample.channels());
  if (!all_within(mean, -kHuge, kHuge)) description.refuse("input.mean", "must be from -1e9 to 1e9");
  const PerChannel deviation = read_per_channel(description, "input.std", 1, sample.channels());
  if (!all_within(deviation, 1 / kHuge, kHuge)) description.refuse("input.std", "must be from 1e-9 to 1e9");
  if (!description.has("input.range") && all_within(deviation, 0, 0.999)) {
    description.refuse("input.std",
                       "is under 1, as for pixels from 0 to 1: add range = [0, 1] or range = [0, 255]");
  }

  const double step = (range[1] - range[0]) / 255;
  for (size_t c = 0; c < 3; ++c) {
    sample.pad_level[c] = static_cast<float>(pad[c]);
    sample.mean[c] = static_cast<float>((mean[c] - range[0]) / step);
    sample.scale[c] = static_cast<float>(step / deviation[c]);
  }
}

}  // namespace

Specialisation PictureInput::specialisation(int64_t pictures) const {
  FrameInput batched = frames;
  batched.sample.batch = pictures;
  const int64_t channels = frames.sample.channels();
  const Shape shape = frames.channels_last ? Shape{pictures, height(), width(), channels}
                                           : Shape{pictures, channels, height(), width()};
  return {{InputBinding{shape}}, batched};
}

PictureInput read_picture_input(Description& description, const Declared& input) {
  const Shape shape = input.has_shape ? input.type.shape : Shape(4, kDynamic);
  if (shape.size() != 4 || shape[0] == 0)
    throw Misfit("the model's input is not a batch of pictures with 4 axes");
  const bool looks_nhwc = !could_be_channels(shape[1]) && could_be_channels(shape[3]);
  description.suggest("input.layout", looks_nhwc ? "nhwc" : "nchw", "the model's input");
  const bool is_nhwc = description.choice("input.layout", {"nchw", "nhwc"}, Layout::nchw) == Layout::nhwc;

  PictureInput picture{{.channels_last = is_nhwc}};
  ops::Sample& sample = picture.frames.sample;
  const int64_t channels = shape[is_nhwc ? 3 : 1];
  sample.order = description.choice("input.channels", {"rgb", "bgr", "gray"},
                                    channels == 1 ? ops::ChannelOrder::grey : ops::ChannelOrder::rgb);
  if (channels != kDynamic && channels != sample.channels()) {
    throw Misfit(fmt::format("the description gives {} channels but the model's input {} has {}",
                             sample.channels(), to_string(shape), channels));
  }
  sample.batch = shape[0] == kDynamic ? 1 : shape[0];
  sample.width = read_side(description, "input.width", shape[is_nhwc ? 2 : 3]);
  sample.height = read_side(description, "input.height", shape[is_nhwc ? 1 : 2]);
  picture.resize = description.choice("input.resize", {"stretch", "crop", "letterbox", "letterbox-top-left"},
                                      Resize::stretch);
  read_levels(description, sample);
  return picture;
}

}  // namespace sluice
