#include "core/media/decoders/heads/output_picture.hpp"

#include <utility>

#include "core/media/decoders/heads/head.hpp"

namespace sluice {
namespace {

using Kind = OutputPicture::Kind;

/// In the order of Kind. They name the maps too.
constexpr std::array<std::string_view, 4> kKindNames{"picture", "depth", "inverse-depth", "flow"};
constexpr int kMostScale = 16;

/// By default, a model gives pictures as it takes them.
ColourMatrix read_colours(Description& description, int channels) {
  Description input = description;
  const auto numbers = [&](std::string_view name, const Description::Numbers& usual, size_t count) {
    const bool has_own_levels = name != "range" && description.has("transform.range");
    const std::string key = fmt::format("transform.{}", name);
    Description::Numbers values = description.numbers(
        key, has_own_levels ? usual : input.numbers(fmt::format("input.{}", name), usual));
    if (values.size() == 1 && name != "range") values.resize(count, values[0]);
    if (values.size() != count) description.refuse(key, fmt::format("must have {} numbers", count));
    return values;
  };
  const Description::Numbers range = numbers("range", {0, 255}, 2);
  if (!(range[1] > range[0]))
    description.refuse("transform.range", "must be the values of black and of white, such as [0, 1]");
  const Description::Numbers mean = numbers("mean", {0}, channels);
  const Description::Numbers deviation = numbers("std", {1}, channels);
  const bool is_bgr = channels == 3 && description.flag("transform.channels", "rgb", "bgr",
                                                        input.text("input.channels", "") == "bgr");
  const double gain = 255 / (range[1] - range[0]);
  ColourMatrix matrix{};
  for (size_t colour = 0; colour < 3; ++colour) {
    const size_t channel = channels == 1 ? 0 : is_bgr ? 2 - colour : colour;
    matrix[colour][channel] = static_cast<float>(deviation[channel] * gain);
    matrix[colour][3] = static_cast<float>((mean[channel] - range[0]) * gain);
  }
  return matrix;
}

class TransformHead final : public Head {
 public:
  explicit TransformHead(const HeadInputs& inputs)
      : width_(inputs.model.width), height_(inputs.model.height) {
    Description& description = inputs.description;
    picture_.kind = static_cast<Kind>(description.choice("transform.decoder", kKindNames, 0));
    std::vector<std::string_view> keys{"decoder", "output", "layout", "colour-range"};
    if (picture_.kind == Kind::picture)
      keys = {"decoder", "output", "layout", "channels", "range", "mean", "std", "fit", "overlap"};
    description.allow_only("transform", keys);
    const PlaneSize size = read_shape(description, inputs.model);
    if (picture_.kind != Kind::picture) {
      picture_.is_resized = true;
      if (!description.has("transform.colour-range")) return;
      picture_.extremes = description.numbers("transform.colour-range", {});
      if (picture_.extremes.size() != 2 || !(picture_.extremes[1] > picture_.extremes[0]))
        description.refuse("transform.colour-range",
                           "must be the least value and the greatest, such as [0, 20]");
      return;
    }
    picture_.to_rgb = read_colours(description, picture_.channels);
    picture_.is_resized = description.flag("transform.fit", "tiles", "resize");
    if (picture_.is_resized) return;
    picture_.scale = size.columns / width_;
    if (picture_.scale > kMostScale || size.columns != picture_.scale * width_ ||
        size.rows != picture_.scale * height_)
      inputs.model.misfit(picture_.output, fmt::format(R"(1 to {} times {}x{}, or fit = "resize")",
                                                       kMostScale, width_, height_));
    if (description.has("transform.overlap"))
      picture_.overlap = description.integer("transform.overlap", 0, 0, std::min(width_, height_) / 4);
  }

  [[nodiscard]] const OutputPicture* output_picture() const override { return &picture_; }

  void read(Tensors outputs, int picture, const Sampling& sampling, Findings& findings) const override {
    if (!picture_.is_resized) return;
    const Tensor values = outputs[picture_.output].row(picture).cast(Element::f32);
    if (!all_finite(values.as<const float>())) {
      findings.non_finite = true;
      return;
    }
    PlaneSize size = picture_.size_of(values.shape());
    size.input_width = width_;
    size.input_height = height_;
    const Box area =
        to_stored(Edges{0, 0, static_cast<float>(width_), static_cast<float>(height_)}, sampling);
    const MaskGrid grid(area, sampling, size);
    const FloatPixels pixels = picture_.pixels_of(values);
    const auto channels = static_cast<size_t>(picture_.channels);
    std::vector<float> cells(channels * grid.columns() * grid.rows());
    for (size_t c = 0; c < channels; ++c) {
      const auto at = [&](ptrdiff_t column, ptrdiff_t row) {
        return pixels.data[c][row * pixels.row_stride + column * pixels.pixel_stride];
      };
      for (size_t index = 0; const float value : grid.interpolated(at)) cells[channels * index++ + c] = value;
    }
    if (picture_.kind == Kind::flow) to_stored_steps(cells, size, sampling);
    findings.maps.push_back({std::string(kKindNames.at(static_cast<size_t>(picture_.kind))), area,
                             grid.columns(), grid.rows(), picture_.channels, share(std::move(cells))});
  }

 private:
  PlaneSize read_shape(Description& description, const DecoderInputs& model) {
    size_t first = 0;
    while (first + 1 < model.outputs.size() && model.is_claimed(first)) ++first;
    picture_.output = model.output(description.text("transform.output", model.outputs.at(first).name));
    const Shape& shape = model.outputs[picture_.output].type.shape;
    const std::string_view counts = picture_.kind == Kind::picture ? "1 or 3"
                                    : picture_.kind == Kind::flow  ? "2"
                                                                   : "1";
    const auto misfit = [&] {
      model.misfit(picture_.output, fmt::format("[{},{},rows,columns]", model.batch, counts));
    };
    if ((shape.size() != 3 && shape.size() != 4) || !model.is_fixed_batch(shape)) misfit();
    picture_.interleaved =
        shape.size() == 4 && are_planes_interleaved(description, "transform.layout", shape, width_, height_);
    const int64_t channels = shape.size() == 3 ? 1 : shape[picture_.interleaved ? 3 : 1];
    if (channels > 3 || counts.find(std::to_string(channels)) == std::string_view::npos) misfit();
    picture_.channels = static_cast<int>(channels);
    return picture_.size_of(shape);
  }

  /// Flow comes in cells of the output.
  static void to_stored_steps(std::vector<float>& steps, const PlaneSize& size, const Sampling& sampling) {
    const Keypoint origin = to_stored(Keypoint{}, sampling);
    const auto step = [&](int x, int y, int cells) {
      const Keypoint end = to_stored(Keypoint{static_cast<float>(x), static_cast<float>(y)}, sampling);
      return Keypoint{(end.x - origin.x) / static_cast<float>(cells),
                      (end.y - origin.y) / static_cast<float>(cells)};
    };
    const Keypoint right = step(size.input_width, 0, size.columns);
    const Keypoint down = step(0, size.input_height, size.rows);
    for (size_t i = 0; i < steps.size(); i += 2) {
      const float x = std::exchange(steps[i], steps[i] * right.x + steps[i + 1] * down.x);
      steps[i + 1] = x * right.y + steps[i + 1] * down.y;
    }
  }

  OutputPicture picture_;
  int width_;
  int height_;
};

}  // namespace

PlaneSize OutputPicture::size_of(const Shape& shape) const {
  const size_t last = shape.size() - (interleaved ? 2 : 1);
  return {static_cast<int>(shape[last]), static_cast<int>(shape[last - 1])};
}

FloatPixels OutputPicture::pixels_of(const Tensor& values) const {
  const PlaneSize size = size_of(values.shape());
  const int step = interleaved ? channels : 1;
  FloatPixels pixels{.row_stride = ptrdiff_t{size.columns} * step, .pixel_stride = step, .to_rgb = to_rgb};
  for (int c = 0; c < 3; ++c)
    pixels.data[c] = values.as<const float>().data() +
                     std::min(c, channels - 1) * (interleaved ? 1 : pixels.row_stride * size.rows);
  return pixels;
}

Heads transform_heads(const HeadInputs& inputs) {
  Heads heads;
  heads.push_back(std::make_unique<TransformHead>(inputs));
  return heads;
}

}  // namespace sluice
