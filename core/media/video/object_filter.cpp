#include "core/media/video/object_filter.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/parse.hpp"
#include "core/frame/sample.hpp"
#include "core/media/results/polygon.hpp"
#include "core/media/results/stages.hpp"

namespace sluice {
namespace {

constexpr size_t kMaxPoints = 10'000;

/// Polygons are separated by semicolons, or are lists of lists in brackets.
std::vector<std::vector<Keypoint>> parse_polygons(std::string text) {
  for (size_t at = 0; (at = text.find(']', at)) != std::string::npos; ++at) {
    const size_t next = text.find_first_not_of(" \t\r\n,", at + 1);
    if (next != std::string::npos && text[next] == ']') text[next] = ';';
  }
  std::vector<std::vector<Keypoint>> polygons;
  size_t points = 0;
  for (const std::string& part : split(text, ";")) {
    const std::vector<std::string> words = split(part, " \t\r\n,[]()");
    if (words.empty()) continue;
    require(
        words.size() >= 6 && words.size() % 2 == 0,
        "ignore: polygon {} has {} numbers, but needs an x and a y for each of three or more points, as in "
        "\"0,0 100,0 100,50\"",
        polygons.size() + 1, words.size());
    points += words.size() / 2;
    require(points <= kMaxPoints, "ignore has more than {} points", kMaxPoints);
    const auto coordinate = [&](size_t index) {
      const std::optional<float> value = parse_number<float>(words[index]);
      require(value.has_value(), "ignore: \"{}\" is not a number", words[index]);
      return *value;
    };
    std::vector<Keypoint>& polygon = polygons.emplace_back();
    for (size_t index = 0; index < words.size(); index += 2)
      polygon.push_back({coordinate(index), coordinate(index + 1)});
  }
  return polygons;
}

bool is_in_shares(const std::vector<Keypoint>& polygon) {
  return std::ranges::all_of(polygon, [](const Keypoint& point) { return point.x <= 1 && point.y <= 1; });
}

}  // namespace

ObjectFilter::ObjectFilter(const InferenceOptions& settings) : ignored_(parse_polygons(settings.ignore)) {
  for (const std::string& entry : split(settings.class_thresholds, ",")) {
    const size_t sign = entry.rfind('=');
    const std::optional<float> value =
        sign == std::string_view::npos ? std::nullopt : parse_number<float>(trimmed(entry.substr(sign + 1)));
    require(value && *value >= 0 && *value <= 1,
            "class-thresholds has \"{}\": write a class and a number from 0 to 1, as in person=0.5,car=0.7",
            entry);
    const std::string name(trimmed(entry.substr(0, sign)));
    require(
        std::ranges::none_of(
            thresholds_, [&](const ClassThreshold& one) { return equal_ignoring_case(one.name[0], name); }),
        "class-thresholds names \"{}\" twice", name);
    thresholds_.push_back({{name}, *value});
  }
  const auto size = [](std::string_view name, std::string_view text) -> std::optional<Size> {
    if (trimmed(text).empty()) return std::nullopt;
    const size_t cross = text.find_first_of("xX");
    const std::optional<float> width = parse_number<float>(trimmed(text.substr(0, cross)));
    const std::optional<float> height = parse_number<float>(trimmed(text.substr(cross + 1)));
    require(
        width >= 0 && height >= 0,
        "{} is \"{}\": write WIDTHxHEIGHT or one number for both, in pixels, or under 1 for a share of the "
        "picture",
        name, text);
    return Size{*width, *height};
  };
  least_ = size("min-size", settings.min_size);
  most_ = size("max-size", settings.max_size);
  const auto leaves_room = [](float least, float most) {
    return most == 0 || (least < 1) != (most < 1) || least <= most;
  };
  require(!least_ || !most_ ||
              (leaves_room(least_->width, most_->width) && leaves_room(least_->height, most_->height)),
          "min-size ({}) is greater than max-size ({})", settings.min_size, settings.max_size);
}

std::shared_ptr<const Analyser> ObjectFilter::load_model(AnalyserOptions options,
                                                         const std::shared_ptr<Device>& device) {
  auto analyser = std::make_shared<const Analyser>(options, device);
  if (thresholds_.empty()) return analyser;
  const std::array detector{Stage{.classes = analyser->classes()}};
  for (const ClassThreshold& one : thresholds_) require_given(detector, one.name, "class-thresholds");
  threshold_ = analyser->threshold();
  options.reading.threshold = std::ranges::min(thresholds_, {}, &ClassThreshold::threshold).threshold;
  // Only the first analyser can tell the description's threshold. A second one shares its program.
  return options.reading.threshold < threshold_ ? std::make_shared<const Analyser>(options, device)
                                                : analyser;
}

float ObjectFilter::threshold_for(const Object& object) const {
  const auto own = std::ranges::find_if(
      thresholds_, [&](const ClassThreshold& one) { return is_among(object, one.name); });
  return own != thresholds_.end() ? own->threshold : threshold_;
}

bool ObjectFilter::fits(const Box& box, const Frame& frame, int enlargement) const {
  const bool turned = turn_of(frame.orientation).swap_axes;
  const auto side_fits = [&](float side, int whole, float Size::*limit) {
    const auto pixels = [&](const Size& size) {
      return size.*limit * (size.*limit < 1 ? whole : enlargement);
    };
    return (!least_ || side >= pixels(*least_)) && (!most_ || pixels(*most_) == 0 || side <= pixels(*most_));
  };
  return side_fits(box.w, frame.width, turned ? &Size::height : &Size::width) &&
         side_fits(box.h, frame.height, turned ? &Size::width : &Size::height);
}

bool ObjectFilter::ignores(const Box& box, const Frame& frame, const Rect& first) const {
  const float x = (box.x + box.w / 2) / static_cast<float>(frame.width);
  const float y = (box.y + box.h / 2) / static_cast<float>(frame.height);
  return std::ranges::any_of(ignored_, [&](const std::vector<Keypoint>& polygon) {
    return contains(polygon,
                    is_in_shares(polygon) ? Keypoint{x, y} : Keypoint{x * first.width, y * first.height});
  });
}

void ObjectFilter::apply(std::vector<Object>& objects, const Frame& frame, const Rect& first,
                         int enlargement) const {
  const Rect source{0, 0, first.width / enlargement, first.height / enlargement};
  std::erase_if(objects, [&](const Object& object) {
    return object.confidence < threshold_for(object) || !fits(object.box, frame, enlargement) ||
           ignores(object.box, frame, source);
  });
}

}  // namespace sluice
