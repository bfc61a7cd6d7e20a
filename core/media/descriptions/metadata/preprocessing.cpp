#include "core/media/descriptions/metadata/preprocessing.hpp"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "core/base/error.hpp"

namespace sluice {
namespace {

constexpr std::string_view kImageProcessors =
#include "core/media/descriptions/metadata/image_processors.json.inc"
    ;

/// The steps that are followed here, or that do nothing to an RGB picture.
constexpr std::array<std::string_view, 10> kKnownSteps{"do_center_crop",   "do_convert_annotations",
                                                       "do_convert_rgb",   "do_flip_channel_order",
                                                       "do_flip_channels", "do_normalize",
                                                       "do_pad",           "do_reduce_labels",
                                                       "do_rescale",       "do_resize"};

/// One of transformers' size dictionaries. What it leaves out is 0.
struct SizeRule {
  int64_t height = 0;
  int64_t width = 0;
  int64_t shortest = 0;
  int64_t longest = 0;
  int64_t max_height = 0;
  int64_t max_width = 0;
};

/// Older files have a number, or a height and a width.
SizeRule read_size(const JsonConfig& settings, std::string_view key, bool is_square = true) {
  SizeRule size;
  if (settings.is_object(key)) {
    const JsonConfig given = settings.object(key);
    size = {given.count("height"),       given.count("width"),      given.count("shortest_edge"),
            given.count("longest_edge"), given.count("max_height"), given.count("max_width")};
  } else if (const std::vector<int64_t> sides = settings.counts(key); sides.size() == 1 && !is_square) {
    size = {.shortest = sides[0], .longest = settings.count("max_size")};
  } else if (sides.size() == 1 || sides.size() == 2) {
    size = {sides.front(), sides.back()};
  }
  const bool has_sides = size.height != 0 && size.width != 0;
  if (key != "size" && !has_sides) settings.refuse(key, "must give a height and a width");
  if (!has_sides && size.shortest == 0 && (size.max_height == 0 || size.max_width == 0))
    settings.refuse(key, "must give a height and a width, a shortest_edge, or a max_height and a max_width");
  return has_sides ? SizeRule{size.height, size.width} : size;
}

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

/// The side to which a picture is resized so that a crop of `side` is the share `crop_pct` of it.
int64_t before_crop(int64_t side, const JsonConfig& settings) {
  const double share = settings.number("crop_pct", 0.875);
  if (share < 0.1 || share > 2) settings.refuse("crop_pct", "must be from 0.1 to 2");
  return static_cast<int64_t>(static_cast<double>(side) / share);
}

void resize_and_crop(const SizeRule& size, const SizeRule& crop, Preprocessing& result) {
  result.width = crop.width;
  result.height = crop.height;
  const bool stretches = size.width != 0;
  if (stretches && size.width == crop.width && size.height == crop.height) return;
  result.resize = stretches ? "stretch-and-crop" : "crop";
  const double share = stretches
                           ? ratio(crop.height, size.height)
                           : ratio(std::min(crop.height, crop.width), std::max<int64_t>(size.shortest, 1));
  result.crop_share = std::clamp(share, 0.1, 1.0);
  const bool is_alike = stretches ? crop.width * size.height == crop.height * size.width
                                  : crop.width == crop.height && size.longest == 0;
  if (!is_alike || share != result.crop_share) {
    result.differs(
        "its crop is padded, or has other proportions than the resized picture, so Sluice's shows another "
        "part",
        "resize");
  }
}

/// A model is compiled for one size, so this takes the one that a picture of 4:3 would get.
void resize_in_proportion(const SizeRule& size, int64_t multiple, Preprocessing& result) {
  const int64_t most_height = size.shortest != 0 ? size.shortest : size.max_height;
  const int64_t most_width = size.shortest != 0 ? size.longest : size.max_width;
  const bool is_wide = most_width != 0 && most_height * 4 / 3 > most_width;
  const auto rounded = [&](int64_t side) { return std::max(side - side % multiple, multiple); };
  result.width = rounded(is_wide ? most_width : most_height * 4 / 3);
  result.height = rounded(is_wide ? most_width * 3 / 4 : most_height);
  result.differs("it gives each picture a size of the same proportions, and Sluice stretches all to one size",
                 "width");
}

void read_geometry(const JsonConfig& settings, Preprocessing& result) {
  SizeRule size = read_size(settings, "size", settings.flag("default_to_square"));
  std::optional<SizeRule> crop;
  if (settings.flag("do_center_crop")) crop = read_size(settings, "crop_size");
  const std::string rule = settings.text("rule");
  if (rule == "convnext") {
    constexpr int64_t kStretchedFrom = 384;
    if (size.shortest == 0) settings.refuse("size", "must give a shortest_edge");
    const SizeRule square{size.shortest, size.shortest};
    if (!crop) crop = square;
    size =
        size.shortest < kStretchedFrom ? SizeRule{.shortest = before_crop(size.shortest, settings)} : square;
  } else if (rule == "poolformer") {
    size = size.height == size.width
               ? SizeRule{.shortest = before_crop(std::max(size.shortest, size.height), settings)}
               : SizeRule{before_crop(size.height, settings), before_crop(size.width, settings)};
  } else if (rule == "levit") {
    size.shortest = static_cast<int64_t>(ratio(256, 224) * static_cast<double>(size.shortest));
  }

  const bool pads = settings.flag("do_pad") && settings.has("pad_size");
  const SizeRule padded = pads ? read_size(settings, "pad_size") : SizeRule{};
  if (crop) {
    resize_and_crop(size, *crop, result);
  } else if (size.width != 0) {
    result.width = size.width;
    result.height = size.height;
  } else if (pads && ((size.max_width == padded.width && size.max_height == padded.height) ||
                      (size.longest == padded.width && size.longest == padded.height &&
                       size.shortest >= size.longest))) {
    result.width = padded.width;
    result.height = padded.height;
    result.resize = "letterbox-top-left";
    if (settings.flag("masks"))
      result.differs("it tells the model which pixels are padding, and Sluice does not", "resize");
  } else {
    resize_in_proportion(size, settings.count("sides_multiple", 1), result);
  }
  if (pads && (padded.width != result.width || padded.height != result.height))
    result.differs("it pads the picture to pad_size, and Sluice does not", "resize");
  if (!settings.flag("do_resize"))
    result.differs("it does not resize, and Sluice resizes every picture to one size", "width");
  if (settings.flag("keep_aspect_ratio"))
    result.differs("it keeps a picture's proportions, and Sluice stretches all to one size", "width");
}

/// `name` is Pillow's, in lower case.
void set_filter(const std::string& name, Preprocessing& result) {
  result.filter = name == "nearest"    ? name
                  : name == "bilinear" ? "antialiased-bilinear"
                                       : "antialiased-bicubic";
  if (name != "nearest" && name != "bilinear" && name != "bicubic")
    result.differs(fmt::format("it resizes with the filter {}, and Sluice with bicubic", name), "filter");
}

std::vector<double> per_channel(const JsonConfig& settings, std::string_view key,
                                const std::vector<double>& fallback = {}) {
  std::vector<double> values = settings.numbers(key, fallback);
  if (values.size() != 1 && values.size() != 3) settings.refuse(key, "must be one number or three");
  return values;
}

/// A class takes the last three keys only if it has defaults for them.
void read_levels(const JsonConfig& settings, const JsonConfig& defaults, Preprocessing& result) {
  const auto own_flag = [&](std::string_view key) { return defaults.has(key) && settings.flag(key); };
  const bool rescales = settings.flag("do_rescale");
  const double black = rescales && own_flag("rescale_offset") ? -1 : 0;
  const double factor = rescales ? settings.number("rescale_factor", 1) : 1;
  if (factor < 1e-9 || factor > 1e6) settings.refuse("rescale_factor", "must be from 1e-9 to 1e6");
  // Single precision makes 255 times the usual factor exactly 1.
  result.range = {black, black + static_cast<float>(255 * factor)};
  if (settings.flag("do_normalize")) {
    result.mean = per_channel(settings, "image_mean");
    result.deviation = per_channel(settings, "image_std");
  }
  if (own_flag("include_top")) {
    result.deviation = per_channel(settings, "image_std");
    for (double& value : result.deviation) value *= settings.flag("do_normalize") ? value : 1;
  }
  result.is_bgr = own_flag("do_flip_channel_order");
}

/// "ViT" for "ViTImageProcessorFast" or "ViTFeatureExtractor". Empty if nothing says.
std::string class_of(const JsonConfig& settings, const std::string& model_type, const JsonConfig& classes) {
  const std::string name = settings.text("image_processor_type", settings.text("feature_extractor_type"));
  if (!name.empty())
    return name.substr(0, std::min(name.find("ImageProcessor"), name.find("FeatureExtractor")));
  for (const std::string& known : classes.keys()) {
    if (std::ranges::count(classes.object(known).texts("model_types"), model_type) != 0) return known;
  }
  return {};
}

}  // namespace

std::optional<Preprocessing> transformers_preprocessing(const JsonConfig& settings,
                                                        const std::string& model_type) {
  const JsonConfig table(kImageProcessors, "the shipped image processors");
  const JsonConfig classes = table.object("classes");
  const std::string name = class_of(settings, model_type, classes);
  if (settings.empty() && name.empty()) return std::nullopt;
  JsonConfig defaults = classes.object(name);
  for (const std::string& group : defaults.texts("groups"))
    defaults = defaults.over(table.object("groups").object(group));
  const JsonConfig all = settings.over(defaults).over(table.object("common"));

  Preprocessing result{.crop_rounding = "transformers"};
  if (settings.empty()) {
    result.differs(
        fmt::format("there is no preprocessor_config.json, so the defaults of {}ImageProcessor are used",
                    name),
        "range");
  } else if (!classes.has(name)) {
    result.differs(
        fmt::format("its class{} is unknown, so only the settings that all classes share are followed",
                    name.empty() ? "" : " " + name + "ImageProcessor"),
        "range");
  }
  for (const std::string& key : settings.keys()) {
    if (key.starts_with("do_") && std::ranges::count(kKnownSteps, key) == 0 && settings.flag(key))
      result.differs(fmt::format("it has the step {}, and Sluice leaves that out", key), "resize");
  }
  read_geometry(all, result);
  constexpr std::array kFilters{"nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"};
  const double filter = all.number("resample", 0);
  if (filter < 0 || filter >= kFilters.size()) all.refuse("resample", "must be from 0 to 5");
  set_filter(kFilters.at(static_cast<size_t>(filter)), result);
  read_levels(all, defaults, result);
  return result;
}

Preprocessing timm_preprocessing(const JsonConfig& settings) {
  Preprocessing result{.crop_rounding = "torchvision",
                       .mean = per_channel(settings, "mean", {0.485, 0.456, 0.406}),
                       .deviation = per_channel(settings, "std", {0.229, 0.224, 0.225})};
  set_filter(settings.text("interpolation", "bicubic"), result);
  const std::vector<int64_t> shape = settings.counts("input_size");
  if (shape.size() != 3) settings.refuse("input_size", "must be the channels, the height and the width");
  const SizeRule crop{shape[1], shape[2]};
  const SizeRule scaled{before_crop(crop.height, settings), before_crop(crop.width, settings)};
  const std::string mode = settings.text("crop_mode", "center");
  resize_and_crop(mode == "squash" ? scaled : SizeRule{.shortest = std::min(scaled.height, scaled.width)},
                  crop, result);
  if (mode == "border") result.differs("it pads the picture, and Sluice crops it", "resize");
  return result;
}

}  // namespace sluice
