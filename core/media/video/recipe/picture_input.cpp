#include "core/media/video/recipe/picture_input.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/parse.hpp"
#include "core/base/text.hpp"
#include "core/media/video/recipe/quantised_input.hpp"

namespace sluice {
namespace {

constexpr int kMaxSide = 16384;

enum class Layout : uint8_t { nchw, nhwc, nhw };

using PerChannel = std::array<double, 3>;

bool could_be_channels(int64_t size) { return size == 1 || size == 3; }

bool looks_nhwc(const Shape& shape) {
  return shape.size() == 4 && !could_be_channels(shape[1]) && could_be_channels(shape[3]);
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
  if (description.has("input.box-scale"))
    picture.box_scale = description.number("input.box-scale", 1, 0.1, 10);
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
    throw Misfit(fmt::format("the model's input \"{}\" needs a value under [constants]", input.name));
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
  sample.batch = size.batch;
  sample.width = size.width;
  sample.height = size.height;
  picture.constants.clear();
  for (const Declared& input : inputs) {
    const bool is_picture = &input == &inputs[picture.frames.input];
    picture.constants.push_back(is_picture ? Tensor{} : read_constant(description, input, picture));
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
  batched.sample.batch = pictures;
  const int64_t channels = frames.sample.channels();
  Shape shape = frames.channels_last ? Shape{pictures, height(), width(), channels}
                                     : Shape{pictures, channels, height(), width()};
  if (!has_channel_axis) shape.erase(shape.begin() + 1);
  Specialisation result{.frames = batched, .real_ports = true};
  result.gate = gate.blocks;
  for (const Tensor& constant : constants) {
    const Tensor value = constant ? repeated(constant, pictures) : Tensor{};
    result.inputs.push_back({value ? value.shape() : shape, value});
  }
  return result;
}

size_t picture_input_of(std::span<const Declared> inputs) {
  const auto found = std::find_if(inputs.begin(), inputs.end(),
                                  [](const Declared& input) { return input.type.rank() == 4; });
  return found == inputs.end() ? 0 : static_cast<size_t>(found - inputs.begin());
}

OpenSides open_sides(std::span<const Declared> inputs) {
  const Declared& input = inputs[picture_input_of(inputs)];
  const Shape& shape = input.type.shape;
  if (!input.has_shape) return {true, true};
  if (shape.size() != 3 && shape.size() != 4) return {};
  const size_t height = shape.size() == 3 || looks_nhwc(shape) ? 1 : 2;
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
                                const SizeCheck& check) {
  const size_t position = picture_input_of(inputs);
  const Declared& input = inputs[position];
  Shape shape = input.has_shape ? input.type.shape : Shape(4, kDynamic);
  description.suggest("input.layout", looks_nhwc(shape) ? "nhwc" : "nchw", "the model's input");
  const Layout layout = description.choice("input.layout", {"nchw", "nhwc", "nhw"}, Layout::nchw);
  const bool is_nhwc = layout == Layout::nhwc;
  if (layout == Layout::nhw && !input.has_shape) shape.pop_back();
  if (shape.size() != (layout == Layout::nhw ? 3 : 4) || shape[0] == 0) {
    throw Misfit(fmt::format(
        "the model's input is not a batch of pictures with {} axes{}", layout == Layout::nhw ? 3 : 4,
        shape.size() == 3 && layout != Layout::nhw
            ? R"(; if it is [batch,height,width] in grey, set layout = "nhw" under [input])"
            : ""));
  }
  if (layout == Layout::nhw) shape.insert(shape.begin() + 1, 1);

  PictureInput picture{{.input = static_cast<uint32_t>(position), .channels_last = is_nhwc}};
  picture.has_channel_axis = layout != Layout::nhw;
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
    throw Misfit(fmt::format("the model's input {} has {} channels, and a picture has 1 or 3",
                             to_string(shape), channels));
  if (channels != kDynamic && channels != sample.channels()) {
    throw Misfit(fmt::format("the description gives {} channels but the model's input {} has {}",
                             sample.channels(), to_string(shape), channels));
  }
  PictureSize declared{shape[0] == kDynamic ? 1 : shape[0], shape[is_nhwc ? 2 : 3], shape[is_nhwc ? 1 : 2]};
  const bool placeholder = is_placeholder(description, declared);
  PictureSize size{declared.batch, read_side(description, "input.width", declared.width, placeholder),
                   read_side(description, "input.height", declared.height, placeholder)};
  read_resizing(description, picture);
  read_levels(description, sample);
  fit_to_quantised_input(description, input, sample);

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
