#include "elements/drawing/annotate.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/media/results/transform.hpp"
#include "elements/drawing/skeleton.hpp"

namespace sluice::drawing {
namespace {

/// All light, so that black text reads on them in grey video too.
constexpr std::array<Colour, 8> kPalette{{{80, 240, 100},
                                          {255, 200, 40},
                                          {80, 215, 255},
                                          {255, 140, 210},
                                          {255, 155, 90},
                                          {190, 170, 255},
                                          {220, 245, 90},
                                          {110, 245, 215}}};
constexpr Colour kPlain{255, 255, 255};
constexpr Colour kBusy{255, 235, 60};
constexpr Colour kWork{255, 60, 40};
constexpr double kLeastNamedShare = 0.01;

Colour colour_of(const Object& object, size_t depth) {
  return kPalette[((object.track != 0 ? object.track - 1 : static_cast<size_t>(object.label_id)) + depth) %
                  kPalette.size()];
}

/// Empty for a vector, which has no words.
std::string words_of(const Attribute& attribute) {
  if (attribute.kind == Attribute::Kind::label) return phrase_of(attribute.text);
  return attribute.text.empty() ? "" : '"' + phrase_of(attribute.text) + '"';
}

std::string caption_of(const Object& object) {
  // A line of text that has been read says it all.
  const Attribute* own = find_named(object.attributes, object.label);
  if (own != nullptr && own->kind == Attribute::Kind::text && !own->text.empty()) return phrase_of(own->text);
  std::string text = phrase_of(object.label);
  text += object.track != 0 ? fmt::format(" #{}", object.track)
                            : fmt::format(" {:.0f}%", object.confidence * 100);
  for (const Attribute& attribute : object.attributes) {
    if (const std::string words = words_of(attribute); !words.empty()) text += ", " + words;
  }
  return text;
}

class Annotator {
 public:
  Annotator(const Pen& pen, const Style& style) : pen_(&pen), style_(&style) {}

  /// In layers, so that no tint dims a line and no line crosses a caption.
  void draw(const FrameResults& results, Captioner& captioner) {
    list(results.objects, 0);
    if (style_->recomputed)
      std::ranges::for_each(results.recomputed, [&](const Mask& work) { pen_->shade(work, kWork); });
    if (style_->masks) draw_masks(results);
    if (style_->zones) std::ranges::for_each(results.counts, [&](const ZoneCount& zone) { draw_zone(zone); });
    for (const auto& [object, colour] : shown_) {
      if (style_->boxes && object->rotated) pen_->path(corners_of(*object->rotated), true, colour);
      if (style_->boxes && !object->rotated) pen_->box(object->box, colour);
      const bool are_corners = object->rotated && object->keypoints.size() == 4;
      if (style_->keypoints && !are_corners) draw_keypoints(*pen_, object->keypoints, colour);
    }
    if (style_->captions) draw_captions(results, captioner);
  }

 private:
  void list(const std::vector<Object>& objects, size_t depth) {
    for (const Object& object : objects) {
      if (is_among(object, style_->hidden)) continue;
      shown_.emplace_back(&object, colour_of(object, depth));
      list(object.children, depth + 1);
    }
  }

  void draw_masks(const FrameResults& results) {
    tint(results.class_masks);
    for (const auto& [object, colour] : shown_) {
      if (object->mask) pen_->tint(*object->mask, std::nullopt, colour);
      tint(object->class_masks);
    }
  }

  void tint(const std::vector<ClassMask>& masks) {
    for (const ClassMask& classes : masks) {
      for (const MaskClass& present : classes.present()) {
        Object one{present.label, present.label_id};
        if (one.label_id == classes.background || is_among(one, style_->hidden)) continue;
        pen_->tint(classes.mask, one.label_id, colour_of(one, 0));
        if (present.share < kLeastNamedShare) continue;
        if (std::ranges::count(legend_, one.label, &Object::label) == 0) legend_.push_back(std::move(one));
      }
    }
  }

  void draw_zone(const ZoneCount& zone) const {
    pen_->path(zone.points, !zone.line, zone.inside > 0 ? kBusy : kPlain);
    if (zone.line) pen_->arrow_across(zone.points[0], zone.points[1], kPlain);
  }

  /// A slanted box is far from the corner of the upright one around it, so its caption starts at its own top.
  [[nodiscard]] cv::Rect anchor_of(const Object& object, int caption_height) const {
    const cv::Rect around = pen_->upright(object.box);
    if (!object.rotated) return around;
    int left = around.br().x;
    for (const Keypoint& corner : corners_of(*object.rotated)) {
      const cv::Point at = pen_->upright({corner.x, corner.y, 0, 0}).tl();
      if (at.y <= around.y + caption_height) left = std::min(left, at.x);
    }
    return {cv::Point(left, around.y), around.br()};
  }

  void draw_captions(const FrameResults& results, Captioner& captioner) const {
    std::vector<std::pair<std::string, Colour>> captions;
    std::vector<Placement::Request> requests;
    captioner.typesetter.begin_frame(pen_->text_format());
    const auto add = [&](std::string text, Colour colour, const Object* object = nullptr) {
      const cv::Size size = captioner.typesetter.measure(text);
      requests.push_back(object != nullptr
                             ? Placement::Request{size, anchor_of(*object, size.height), object->track}
                             : Placement::Request{size});
      captions.emplace_back(std::move(text), colour);
    };
    for (const ZoneCount& zone : results.counts) {
      if (!style_->zones) break;
      add(fmt::format("{}: {} in, {} out", phrase_of(zone.name), zone.in, zone.out),
          zone.inside > 0 ? kBusy : kPlain);
    }
    for (const Attribute& attribute : results.attributes) {
      const std::string words = words_of(attribute);
      if (!words.empty()) add(fmt::format("{} {:.0f}%", words, attribute.confidence * 100), kPlain);
    }
    for (const Object& one : legend_) add(phrase_of(one.label), colour_of(one, 0));
    for (const auto& [object, colour] : shown_) add(caption_of(*object), colour, object);
    const std::vector<cv::Rect> areas = captioner.placement.place(requests, pen_->upright_size());
    for (size_t index = 0; index < areas.size(); ++index) {
      const auto& [text, colour] = captions[index];
      if (!areas[index].empty()) pen_->caption(captioner.typesetter.render(text), areas[index].tl(), colour);
    }
  }

  const Pen* pen_;
  const Style* style_;
  std::vector<std::pair<const Object*, Colour>> shown_;
  std::vector<Object> legend_;
};

}  // namespace

void annotate(const Pen& pen, const FrameResults& results, const Style& style, Captioner& captioner) {
  Annotator(pen, style).draw(results, captioner);
}

Style Style::parse(std::vector<std::string> names, std::vector<std::string> hidden) {
  Style style{.hidden = std::move(hidden)};
  const auto take = [&](std::string_view part) {
    return std::erase_if(names, [&](const std::string& name) { return equal_ignoring_case(name, part); }) > 0;
  };
  const bool all = take("all");
  take("none");
  style.boxes = take("boxes") || all;
  style.captions = take("captions") || all;
  style.keypoints = take("keypoints") || all;
  style.masks = take("masks") || all;
  style.trails = take("trails") || all;
  style.zones = take("zones") || all;
  style.recomputed = take("recomputed");
  if (names.empty()) return style;
  fail(Cause::bad_setting,
       "draw cannot be {}: it takes boxes, captions, keypoints, masks, trails, zones, recomputed, all or "
       "none",
       joined(names));
}

void draw_trails(const Pen& pen, const FrameResults& results, const Style& style, Trails& trails) {
  const auto is_hidden = [&](const auto& one) { return is_among(one.label, one.label_id, style.hidden); };
  for (const Object& object : results.objects) {
    if (!is_hidden(object) && std::ranges::none_of(object.detections, is_hidden))
      trails.draw(pen, object, colour_of(object, 0));
  }
}

}  // namespace sluice::drawing
