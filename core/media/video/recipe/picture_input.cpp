#include "core/media/video/recipe/picture_input.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/parse.hpp"
#include "core/base/text.hpp"
#include "core/media/video/recipe/quantised_input.hpp"

namespace sluice {
namespace {

constexpr int kMaxSide = 16384;

enum class Layout : uint8_t { nchw, nhwc, nhw, ncthw, ntchw, nthwc };

using PerChannel = std::array<double, 3>;

bool could_be_channels(int64_t size) { return size == 1 || size == 3; }

bool looks_nhwc(const Shape& shape) {
  return shape.size() == 4 && !could_be_channels(shape[1]) && could_be_channels(shape[3]);
}

bool is_state(std::span<const StatePorts> state, size_t input) {
  return std::ranges::count(state, input, &StatePorts::input) != 0;
}

bool holds_frames(int64_t channels, int frames) {
  return channels == frames || channels == int64_t{3} * frames;
}

/// `frames` may lie side by side as channels.
const char* likely_layout(const Shape& shape, int frames) {
  if (shape.size() == 5)
    return could_be_channels(shape[4])                     ? "nthwc"
           : shape[1] == 3 || !could_be_channels(shape[2]) ? "ncthw"
                                                           : "ntchw";
  if (shape.size() == 4 && frames > 1 && holds_frames(shape[3], frames)) return "nhwc";
  return looks_nhwc(shape) ? "nhwc" : "nchw";
}

/// Reads how the input holds its pictures. Gives its shape for one of them, with four axes.
Shape read_arrangement(Description& description, std::span<const Declared> inputs, PictureInput& picture) {
  const Declared& input = inputs[picture.frames.input];
  Shape shape = input.has_shape ? input.type.shape : Shape(4, kDynamic);
  const int frames =
      description.has("clip.frames") ? Description(description).integer("clip.frames", 1, 1, kMaxSide) : 1;
  const bool is_ambiguous = shape.size() == 5
                                ? shape[1] == 3 && shape[2] == 3
                                : shape.size() == 4 && frames > 1 && holds_frames(shape[1], frames) &&
                                      holds_frames(shape[3], frames);
  if (is_ambiguous && !description.has("input.layout"))
    throw Misfit(fmt::format(
        "the model's input {} can hold its frames in two ways, so input.layout is needed", to_string(shape)));
  description.suggest("input.layout", likely_layout(shape, frames), "the model's input");
  const Layout layout =
      description.choice("input.layout", {"nchw", "nhwc", "nhw", "ncthw", "ntchw", "nthwc"}, Layout::nchw);
  const size_t rank = layout == Layout::nhw ? 3 : layout >= Layout::ncthw ? 5 : 4;
  if (!input.has_shape) shape.resize(rank, kDynamic);
  if (shape.size() != rank || shape[0] == 0) {
    throw Misfit(fmt::format(
        "the model's input is not a batch of pictures with {} axes{}", rank,
        shape.size() == 3 ? R"(; if it is [batch,height,width] in grey, set layout = "nhw" under [input])"
                          : ""));
  }
  if (layout == Layout::nhw) shape.insert(shape.begin() + 1, 1);
  picture.has_channel_axis = layout != Layout::nhw;
  picture.frames.channels_last = layout == Layout::nhwc || layout == Layout::nthwc;

  std::vector<uint32_t> rivals;
  for (uint32_t i = picture.frames.input + 1; i < inputs.size(); ++i) {
    if (inputs[i].type == input.type && !is_state(picture.state, i)) rivals.push_back(i);
  }
  const auto time_axis = rank == 5 ? std::optional<size_t>(layout == Layout::ncthw ? 2 : 1) : std::nullopt;
  picture.clip = read_clip(description, time_axis, rivals, shape, picture.frames);
  return shape;
}

/// Whether the declared size is one that the description says its exporter only made up.
bool is_placeholder(Description& description, const PictureSize& declared) {
  constexpr std::string_view kKey = "input.placeholder-size";
  if (!description.has(kKey)) return false;
  const Description::Numbers size = description.numbers(kKey, {});
  if (size.size() != 2) description.refuse(kKey, "must be a width and a height, such as [32, 32]");
  return size[0] == static_cast<double>(declared.width) && size[1] == static_cast<double>(declared.height);
}

/// What a family or the metadata suggests only counts where the model's own side is open.
int64_t read_side(Description& description, std::string_view key, int64_t declared, bool is_placeholder) {
  if (declared == kDynamic || is_placeholder || description.states(key)) {
    if (!description.has(key))
      throw Misfit(fmt::format("the model leaves its size open, so {} is needed", key));
    return description.integer(key, 1, 1, kMaxSide);
  }
  if (declared < 1 || declared > kMaxSide)
    throw Misfit(fmt::format("{} is {}; it must be from 1 to {}", key, declared, kMaxSide));
  description.settle(key, static_cast<double>(declared));
  return declared;
}

PerChannel read_per_channel(Description& description, std::string_view key, double fallback,
                            int64_t channels) {
  const Description::Numbers values = description.numbers(key, {fallback});
  if (values.size() == 1) return {values[0], values[0], values[0]};
  if (std::ssize(values) != channels) {
    const std::string problem =
        fmt::format("has {} numbers for {} channel{}", values.size(), channels, channels == 1 ? "" : "s");
    if (description.states(key)) description.refuse(key, problem);
    throw Misfit(fmt::format("{} of {} {}", key, description.origin(key), problem));
  }
  return {values[0], values[1], values[2]};
}

bool all_within(const PerChannel& values, double least, double most) {
  return std::all_of(values.begin(), values.end(), [&](double v) { return v >= least && v <= most; });
}

void read_resizing(Description& description, PictureInput& picture) {
  using ops::Filter;
  picture.resize = description.choice(
      "input.resize",
      {"stretch", "crop", "letterbox", "letterbox-top-left", "fit-height", "stretch-and-crop"},
      Resize::stretch);
  const Filter filter = picture.frames.sample.filter = description.choice(
      "input.filter",
      {"bilinear", "area", "bicubic", "antialiased-bilinear", "antialiased-bicubic", "nearest"},
      Filter::bilinear);
  const bool can_warp = filter == Filter::bilinear &&
                        (picture.resize == Resize::stretch || picture.resize == Resize::letterbox);
  if (description.states("input.sampling") && !can_warp)
    description.refuse("input.sampling",
                       R"(is for the bilinear filter, with resize = "stretch" or "letterbox")");
  if (description.has("input.sampling") && can_warp)
    picture.as_mediapipe = description.flag("input.sampling", "exact", "mediapipe");
  if (description.has("input.clip-keypoints"))
    picture.clips_keypoints = description.flag("input.clip-keypoints", "off", "on");
  if (picture.resize != Resize::crop && picture.resize != Resize::stretch_and_crop) return;
  picture.crop_share = description.number("input.crop-share", 1, 0.1, 1);
  // Most models that want one of Pillow's filters were trained with torchvision's transforms.
  const bool is_pillows = filter == Filter::antialiased_bilinear || filter == Filter::antialiased_bicubic;
  picture.crop_rounding =
      description.choice("input.crop-rounding", {"nearest", "transformers", "torchvision"},
                         is_pillows ? CropRounding::torchvision : CropRounding::nearest);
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

/// Open axes are 1, but for the last two of a mask, which are the picture's.
Tensor ones_for(const Declared& input, const PictureInput& picture) {
  Shape shape = input.has_shape ? input.type.shape : Shape(3, kDynamic);
  const size_t rank = shape.size();
  if (rank > 1) shape[0] = 1;
  if (rank > 2 && shape[rank - 2] == kDynamic) shape[rank - 2] = picture.height();
  if (rank > 2 && shape[rank - 1] == kDynamic) shape[rank - 1] = picture.width();
  std::ranges::replace(shape, kDynamic, int64_t{1});
  const Tensor ones({Element::f32, shape});
  std::ranges::fill(ones.as<float>(), 1.0F);
  return ones.cast(input.type.element);
}

/// An input such as the picture's size, which some exports take in order to scale their boxes.
Tensor read_constant(Description& description, const Declared& input, const PictureInput& picture) {
  const std::string key = "constants." + input.name;
  if (!description.has(key)) {
    throw Misfit(fmt::format(
        "the model's input \"{}\" needs a value under [constants], or an output under [state]", input.name));
  }
  std::vector<float> values{static_cast<float>(picture.width()), static_cast<float>(picture.height())};
  if (!description.is_text(key)) {
    const Description::Numbers numbers = description.numbers(key, {});
    values.assign(numbers.begin(), numbers.end());
  } else {
    enum class Word : uint8_t { width_height, height_width, ones };
    const Word word = description.choice(key, {"width-height", "height-width", "ones"}, Word::width_height);
    if (word == Word::ones) return ones_for(input, picture);
    if (word == Word::height_width) std::swap(values[0], values[1]);
  }
  Shape shape = input.has_shape ? input.type.shape : Shape{1, kDynamic};
  if (shape.size() > 1) shape[0] = 1;
  if (!shape.empty() && shape.back() == kDynamic) shape.back() = std::ssize(values);
  if (!is_static(shape) || element_count(shape) != std::ssize(values)) {
    throw Misfit(
        fmt::format("{} has {} numbers, but that input is {}", key, values.size(), to_string(input.type)));
  }
  return Tensor::floats(shape, values).cast(input.quantisation ? Element::f32 : input.type.element);
}

/// One of more than one axis starts with a batch axis.
Tensor repeated(const Tensor& constant, int64_t pictures) {
  Type type = constant.type();
  if (type.rank() < 2) return constant;
  type.shape[0] = pictures;
  std::string bytes;
  for (int64_t picture = 0; picture < pictures; ++picture) bytes += constant.bytes();
  return Tensor::copy_of(type, bytes.data());
}

/// Sets the size, and the constants, which may depend on it.
void set_size(Description& description, std::span<const Declared> inputs, PictureSize size,
              PictureInput& picture) {
  ops::Sample& sample = picture.frames.sample;
  sample.batch = size.batch * picture.clip.frames;
  sample.width = size.width;
  sample.height = size.height;
  picture.others.assign(inputs.size(), {});
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i == picture.frames.input || std::ranges::count(picture.frames.later_inputs, i) != 0) continue;
    if (is_state(picture.state, i)) {
      std::ranges::replace_copy(inputs[i].type.shape, std::back_inserter(picture.others[i].shape), kDynamic,
                                1);
    } else {
      picture.others[i].value = read_constant(description, inputs[i], picture);
    }
  }
}

/// Gives the batch for a model that runs at another size than it declares, or fails. A declared batch goes
/// with the declared size, so it stays only where the graph needs it.
int64_t batch_for(const Description& description, SizeChange change, const SizeCheck& check) {
  std::optional<std::string> obstacle = "its graph is not at hand";
  for (const int64_t batch : {int64_t{1}, change.declared.batch}) {
    change.wanted.batch = batch;
    if (check) obstacle = check(change);
    if (!obstacle) return batch;
  }
  const char* key = change.wanted.width != change.declared.width ? "input.width" : "input.height";
  const std::string problem = fmt::format(
      "differs from the model's, which is fixed at {}x{}. The graph cannot run at {}x{}: {}. To use that "
      "size, export the model for it",
      change.declared.width, change.declared.height, change.wanted.width, change.wanted.height, *obstacle);
  if (description.states(key)) description.refuse(key, problem);
  throw Misfit(fmt::format("{} of {} {}", key, description.origin(key), problem));
}

void check_constant_names(const Description& description, std::span<const Declared> inputs,
                          const Declared& picture) {
  for (const std::string& name : description.names_in("constants")) {
    const bool is_other_input =
        name != picture.name && std::ranges::count(inputs, name, &Declared::name) != 0;
    if (description.states("constants." + name) && !is_other_input)
      description.refuse("constants." + name, "is not an input of the model beside the picture");
  }
}

}  // namespace

Specialisation PictureInput::specialisation(int64_t pictures) const {
  FrameInput batched = frames;
  batched.sample.batch = pictures * clip.frames;
  const int64_t channels = frames.sample.channels();
  Shape shape = frames.channels_last ? Shape{pictures, height(), width(), channels}
                                     : Shape{pictures, channels, height(), width()};
  if (!has_channel_axis) shape.erase(shape.begin() + 1);
  Specialisation result{.frames = batched, .state = state, .real_ports = true};
  result.gate = gate.blocks;
  for (size_t i = 0; i < others.size(); ++i) {
    InputBinding& input = result.inputs.emplace_back(others[i]);
    if (input.value) input.value = repeated(input.value, pictures);
    if (!is_state(state, i)) input.shape = input.value ? input.value.shape() : clip.shape_from(shape, frames);
  }
  return result;
}

size_t picture_input_of(std::span<const Declared> inputs, std::span<const StatePorts> state) {
  for (const size_t rank : {4, 5, 0}) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_state(state, i) && (rank == 0 || inputs[i].type.rank() == rank)) return i;
    }
  }
  return 0;
}

OpenSides open_sides(std::span<const Declared> inputs) {
  const Declared& input = inputs[picture_input_of(inputs)];
  const Shape& shape = input.type.shape;
  if (!input.has_shape) return {true, true};
  if (shape.size() < 3 || shape.size() > 5) return {};
  const bool channels_last = looks_nhwc(shape) || (shape.size() == 5 && could_be_channels(shape[4]));
  const size_t height = shape.size() - (channels_last ? 3 : 2);
  return {shape[height + 1] == kDynamic, shape[height] == kDynamic};
}

void impose_input_size(Description& description, std::string_view size) {
  if (trimmed(size).empty()) return;
  const size_t cross = size.find_first_of("xX");
  const int width = parse_number<int>(trimmed(size.substr(0, cross))).value_or(0);
  const int height = parse_number<int>(trimmed(size.substr(cross + 1))).value_or(0);
  require(std::min(width, height) >= 1 && std::max(width, height) <= kMaxSide,
          "input-size must be like 640x384, or one number for both sides, from 1 to {}; not \"{}\"", kMaxSide,
          size);
  description.impose("input.width", static_cast<double>(width), "input-size");
  description.impose("input.height", static_cast<double>(height), "input-size");
}

PictureInput read_picture_input(Description& description, std::span<const Declared> inputs,
                                const SizeCheck& check, std::vector<StatePorts> state) {
  PictureInput picture{.frames = {.input = static_cast<uint32_t>(picture_input_of(inputs, state))},
                       .state = std::move(state)};
  const Declared& input = inputs[picture.frames.input];
  const Shape shape = read_arrangement(description, inputs, picture);
  const bool is_nhwc = picture.frames.channels_last;
  ops::Sample& sample = picture.frames.sample;
  const int64_t channels = shape[is_nhwc ? 3 : 1];
  sample.order = description.choice("input.channels", {"rgb", "bgr", "gray"},
                                    channels == 1 ? ops::ChannelOrder::grey : ops::ChannelOrder::rgb);
  // A family's order of colours, or the metadata's, says nothing of a model that was trained on grey.
  if (channels == 1 && !description.states("input.channels")) {
    sample.order = ops::ChannelOrder::grey;
    description.settle("input.channels", "gray");
  }
  if (channels != kDynamic && !could_be_channels(channels))
    throw Misfit(fmt::format(
        "the model's input {} has {} channels, and a picture has 1 or 3{}", to_string(shape), channels,
        channels % 3 == 0 ? fmt::format("; if they are frames, set frames = {} under [clip]", channels / 3)
                          : ""));
  if (channels != kDynamic && channels != sample.channels()) {
    throw Misfit(fmt::format("the description gives {} channels but the model's input {} has {}",
                             sample.channels(), to_string(shape), channels));
  }
  PictureSize declared{shape[0] == kDynamic ? 1 : shape[0], shape[is_nhwc ? 2 : 3], shape[is_nhwc ? 1 : 2]};
  const bool placeholder = is_placeholder(description, declared);
  PictureSize size{declared.batch, read_side(description, "input.width", declared.width, placeholder),
                   read_side(description, "input.height", declared.height, placeholder)};
  if (picture.is_temporal() && size.batch != 1)
    throw Misfit(fmt::format("the model has state, and a batch of {} where it must have 1", size.batch));
  read_resizing(description, picture);
  // A size that the user chose stays, unless the same file gives both.
  const bool is_chosen =
      (description.states("input.width") || description.states("input.height")) &&
      (!description.states("input.largest-side") || description.origin("input.width") == "input-size");
  if (description.has("input.largest-side") && !is_chosen && declared.width == kDynamic &&
      declared.height == kDynamic)
    picture.largest_side = description.integer("input.largest-side", 1, 32, kMaxSide);
  read_levels(description, sample);
  fit_to_quantised_input(description, input, sample);
  picture.crop = read_crop(description);

  check_constant_names(description, inputs, input);

  if (declared.width == kDynamic) declared.width = size.width;
  if (declared.height == kDynamic) declared.height = size.height;
  if (size != declared) {
    const auto inputs_at = [&](PictureSize tried) {
      set_size(description, inputs, tried, picture);
      return picture.specialisation(tried.batch);
    };
    size.batch = batch_for(description, {declared, size, inputs_at}, check);
  }
  set_size(description, inputs, size, picture);
  return picture;
}

}  // namespace sluice
