#include "core/media/transform/transformer.hpp"

#include "core/frame/frame_buffer.hpp"
#include "core/media/transform/model_reach.hpp"
#include "core/media/transform/painters.hpp"
#include "core/media/transform/tile_axis.hpp"

namespace sluice {
namespace {

constexpr int kMostOutputSide = 16384;
/// Of the output of one run that is larger than the description asks for.
constexpr int64_t kMostPixelsARun = int64_t{2560} * 1600;

void check_values(const ModelReach& reach, const Recipe& recipe) {
  require(reach.astray < 0.5, Cause::bad_model,
          "{} is not what its description says: its output is far below black or above white. Set the values "
          "of those in {}:\n\n[transform]\nrange = [0, 255]\n",
          recipe.model_path, recipe.description_path);
  require(!recipe.is_by_shapes || reach.likeness > 0.5, Cause::bad_model,
          "{} has the shapes of a model that improves pictures, but what it gives is unlike what it is "
          "given. If it is a segmenter, use "
          "sluicesegment. If it does give pictures, describe it in {}, starting from this:\n\n{}",
          recipe.model_path, recipe.description_path, recipe.toml);
}

}  // namespace

Transformer::Transformer(const Recipe& recipe, ModelProbe& probe, std::shared_ptr<const ModelSizes> sizes,
                         bool on_gpu)
    : recipe_(recipe),
      output_(*recipe.heads.at(0)->output_picture()),
      sizes_(std::move(sizes)),
      described_(recipe.input.width(), recipe.input.height()),
      largest_(described_) {
  const Resize resize = recipe.input.resize;
  require(!output_.is_resized || (resize != Resize::crop && resize != Resize::stretch_and_crop),
          Cause::bad_setting, "{}: input.resize must not crop, since the output is to cover the frame",
          recipe.description_path);
  if (output_.kind != OutputPicture::Kind::picture) return;
  const ModelReach reach = measure_reach(probe, recipe.input, output_);
  check_values(reach, recipe);
  // Faint effects reach a little further than those that show.
  const int needed = reach.pixels == 0 ? 0 : reach.pixels + 2;
  const int most = std::min(described_.first, described_.second) / 4;
  overlap_ = output_.overlap.value_or(std::min(needed, most));
  is_local_ = output_.overlap || needed <= most;
  if (on_gpu && !recipe.settings.states("input.width"))
    largest_ = {std::max(described_.first, 1920 / scale()), std::max(described_.second, 1088 / scale())};
}

std::string Transformer::summary() const {
  if (output_.is_resized)
    return fmt::format("frames are resized to {}x{}, and the output back", described_.first,
                       described_.second);
  if (!recipe_.input.state.empty()) return "frames run whole, since the model has state";
  return fmt::format(
      "frames run in tiles of up to {}x{}, which each give {} pixels at their edges to their neighbours",
      largest_.first, largest_.second, overlap_);
}

bool Transformer::runs_at(Size size) const {
  if (size == described_) return true;
  const std::optional<Types> outputs = sizes_->outputs_at(size.first, size.second);
  if (!outputs) return false;
  const Shape& shape = outputs->at(output_.output).shape;
  const Shape& described = recipe_.output_types[output_.output].shape;
  if (shape.size() != described.size() || !is_static(shape)) return false;
  const PlaneSize given = output_.size_of(shape);
  return given.columns == size.first * scale() && given.rows == size.second * scale() &&
         element_count(shape) == int64_t{output_.channels} * given.columns * given.rows;
}

Transformer::Size Transformer::choose_tile(Size frame) const {
  const bool has_state = !recipe_.input.state.empty();
  std::vector<Size> wanted;
  if (has_state || (!is_local_ && int64_t{frame.first} * frame.second * scale() * scale() <= kMostPixelsARun))
    wanted.push_back(frame);
  if (!has_state)
    wanted.emplace_back(even_tile(frame.first, largest_.first, overlap_),
                        even_tile(frame.second, largest_.second, overlap_));
  for (const auto& [width, height] : wanted) {
    // A model that halves its planes takes only multiples of its stride.
    for (const int multiple : {1, 8, 32, 64}) {
      const Size size{(width + multiple - 1) / multiple * multiple,
                      (height + multiple - 1) / multiple * multiple};
      if (runs_at(size)) return size;
    }
  }
  require(
      !has_state || (frame.first <= described_.first && frame.second <= described_.second), Cause::bad_input,
      R"({} has state, so it must see whole frames, and it cannot run at {}x{}. Scale the video to {}x{}, or set fit = "resize" under [transform])",
      recipe_.model_path, frame.first, frame.second, described_.first, described_.second);
  return described_;
}

Transformer::Plan Transformer::plan(const Frame& frame) const {
  const Rect whole{0, 0, frame.width, frame.height};
  if (output_.is_resized) return {{{recipe_.input.fit(frame, whole), whole}}};
  require(
      std::max(frame.width, frame.height) <= kMostOutputSide / scale(), Cause::bad_input,
      "a picture of {}x{} is too large for {}, whose output has {} times that and may have {} pixels a side",
      frame.width, frame.height, recipe_.model_path, scale(), kMostOutputSide);
  std::unique_lock lock(mutex_);
  if (const Size size{frame.width, frame.height}; last_choice_.first != size)
    last_choice_ = {size, choose_tile(size)};
  const auto [width, height] = last_choice_.second;
  lock.unlock();

  Plan plan;
  if (Size{width, height} != described_) plan.engine = sizes_->engine();
  for (const TileSpan& down : cut_axis(frame.height, height, overlap_)) {
    for (const TileSpan& across : cut_axis(frame.width, width, overlap_)) {
      const Rect area{across.start, down.start, width, height};
      Sampling picture{frame, clipped(area, frame), {0, 0, width, height}};
      // The output lies as the frame is stored, so the model's picture is not turned upright.
      if (picture.source != area || frame.orientation != Orientation::upright)
        picture.warp = Warp{Homography::scaling(1, 1, {1.0 * area.x, 1.0 * area.y}), true};
      plan.tiles.push_back(
          {picture, {across.begin, down.begin, across.end - across.begin, down.end - down.begin}});
    }
  }
  if (!is_local_ && plan.tiles.size() > 1) {
    plan.warning = fmt::format(
        R"({} looks further than the {} pixels by which its tiles overlap, so seams may show. Give it a larger input-size, or set fit = "resize" under [transform] in {}.)",
        recipe_.model_path, overlap_, recipe_.description_path);
  }
  return plan;
}

void Transformer::paint(Tensors outputs, int row, const Tile& tile, const Frame& canvas,
                        Findings& findings) const {
  if (output_.is_resized) {
    // Without a map the frame is plain, and not whatever its buffer held before.
    paint_map(findings.maps.empty()
                  ? DenseMap{{}, {}, 1, 1, output_.channels, share(std::vector<float>(output_.channels))}
                  : findings.maps[0],
              output_, canvas);
    if (output_.kind == OutputPicture::Kind::picture) findings.maps.clear();
    return;
  }
  const Tensor values = outputs[output_.output].row(row).cast(Element::f32);
  const Rect& kept = tile.kept;
  const Rect area{kept.x * scale(), kept.y * scale(), kept.width * scale(), kept.height * scale()};
  FloatPixels pixels = output_.pixels_of(values);
  for (const float*& data : pixels.data)
    data += scale() * ((kept.y - tile.picture.source.y) * pixels.row_stride +
                       ptrdiff_t{kept.x - tile.picture.source.x} * pixels.pixel_stride);
  const bool is_luma = output_.channels == 1 && recipe_.input.frames.sample.channels() == 1 &&
                       tile.picture.frame.model != ColourModel::grey && canvas.model != ColourModel::grey;
  findings.non_finite |= !(is_luma ? paint_luma(pixels, mapped(tile.picture).frame, scale(), canvas, area)
                                   : store_pixels(pixels, canvas, area));
}

}  // namespace sluice
