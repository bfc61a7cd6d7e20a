// Shapes are worked out in the upright picture, with square pixels, and only then taken to the stored one.

#include "core/media/video/object_crop.hpp"

#include <complex>

#include "core/base/parse.hpp"
#include "core/media/results/reading_order.hpp"
#include "core/media/results/transform.hpp"

namespace sluice {
namespace {

using Form = Crop::Form;
using Complex = std::complex<double>;

Complex complex_of(Position position) { return {position.x, position.y}; }
Position plain(Complex number) { return {number.real(), number.imag()}; }

/// The mean of the side that starts at that corner and of the opposite one.
Complex side_of(const Quadrilateral& corners, size_t first) {
  const auto corner = [&](size_t step) { return complex_of(corners[(first + step) % 4]); };
  return (corner(1) - corner(0) + corner(2) - corner(3)) / 2.0;
}

Quadrilateral rectangle(Complex centre, double width, double height, Complex direction) {
  const auto corner = [&](double x, double y) {
    return plain(centre + Complex(x * width, y * height) * direction);
  };
  return {corner(-0.5, -0.5), corner(0.5, -0.5), corner(0.5, 0.5), corner(-0.5, 0.5)};
}

/// Detectors list corners in any order. They are put clockwise, and the top is the side that runs most nearly
/// to the right; or, of a line of text, a long side.
Quadrilateral in_order(Quadrilateral corners, bool is_text) {
  constexpr double kLeastLineShape = 1.5;
  Complex centre;
  for (const Position& corner : corners) centre += complex_of(corner) / 4.0;
  std::ranges::sort(corners, {}, [&](Position corner) { return std::arg(complex_of(corner) - centre); });
  const auto [across, along] = std::ranges::minmax({side_of(corners, 0), side_of(corners, 1)}, {},
                                                   [](Complex side) { return std::abs(side); });
  const bool is_line = is_text && std::abs(along) >= kLeastLineShape * std::abs(across);
  const Complex wanted = std::polar(1.0, is_line ? reading_direction(std::arg(along)) : 0);
  const auto stray = [&](size_t first) { return std::abs(std::arg(side_of(corners, first) / wanted)); };
  std::ranges::rotate(corners, corners.begin() + std::ranges::min({0, 1, 2, 3}, {}, stray));
  return corners;
}

void add_alternative(ObjectView& view, const ObjectView& other) {
  if (other.picture) view.alternatives.push_back(*other.picture);
}

class Cropper {
 public:
  Cropper(const PictureInput& input, const Frame& frame, const Object& object)
      : input_(input), crop_(input.crop), frame_(frame), object_(object), upright_(to_upright(frame)) {}

  [[nodiscard]] ObjectView view(int widest) const {
    const bool lacks_points = !crop_.keypoint_counts.empty() && !crop_.knows(object_.keypoints.size());
    if (lacks_points && !crop_.falls_back_to_box) {
      return skipped(
          fmt::format("it has {0} keypoints, and the model's crop is placed by {1}. Use a detector that "
                      "gives {1}, or put a "
                      "model of {1} landmarks right before this one",
                      object_.keypoints.size(), crop_.keypoint_counts[0]));
    }
    if (crop_.form == Form::aligned && !lacks_points) return aligned();
    constexpr float kSure = 0.9F;
    const Attribute* turn =
        crop_.turn_attribute.empty() ? nullptr : find_named(object_.attributes, crop_.turn_attribute);
    const int quarters = turn != nullptr ? (parse_number<int>(turn->text).value_or(0) / 90 % 4 + 4) % 4 : 0;
    const bool is_in_doubt = turn != nullptr && turn->confidence < kSure;
    const std::optional<Quadrilateral> shaped = lacks_points ? std::nullopt : outline();
    if (!shaped && quarters == 0 && !is_in_doubt) return {};
    Quadrilateral corners = shaped.value_or(upright_box());
    std::ranges::rotate(corners, corners.begin() + quarters);
    ObjectView seen = fitted(corners, widest);
    std::ranges::rotate(corners, corners.begin() + 2);
    if (is_in_doubt) add_alternative(seen, fitted(corners, widest));
    return seen;
  }

 private:
  [[nodiscard]] ObjectView skipped(std::string_view reason) const {
    return {.problem = fmt::format("An object \"{}\" gets no result: {}.", object_.label, reason)};
  }

  [[nodiscard]] Complex point(size_t index) const {
    return complex_of(upright_(position_of(object_.keypoints[index])));
  }

  [[nodiscard]] Quadrilateral upright(std::span<const Keypoint> corners, bool is_text) const {
    Quadrilateral turned;
    std::ranges::transform(corners, turned.begin(),
                           [&](const Keypoint& corner) { return upright_(position_of(corner)); });
    return in_order(turned, is_text);
  }

  [[nodiscard]] Quadrilateral upright_box() const {
    const Box& box = object_.box;
    return upright(corners_of({box.x + box.w / 2, box.y + box.h / 2, box.w, box.h}), false);
  }

  /// Empty for the plain box.
  [[nodiscard]] std::optional<Quadrilateral> outline() const {
    const bool is_text = input_.resize == Resize::fit_height;
    if (crop_.form == Form::quadrilateral && object_.keypoints.size() == 4)
      return upright(object_.keypoints, is_text);
    if (crop_.form == Form::quadrilateral || crop_.form == Form::rotated)
      return object_.rotated ? std::optional(upright(corners_of(*object_.rotated), is_text)) : std::nullopt;
    const Complex shift = complex_of(crop_.shift);
    if (crop_.form == Form::box && !crop_.axis && shift == 0.0 && !crop_.repeats_edge) return std::nullopt;

    const Quadrilateral box = upright_box();
    Complex centre = (complex_of(box[0]) + complex_of(box[2])) / 2.0;
    double width = std::abs(side_of(box, 0));
    double height = std::abs(side_of(box, 1));
    Complex direction = 1;
    if (const auto& axis = crop_.axis) {
      const Complex way = point((*axis)[1]) - point((*axis)[0]);
      direction = way == 0.0 ? 1 : std::polar(1.0, std::arg(way) - crop_.axis_radians);
      if (crop_.form == Form::circle) {
        centre = point((*axis)[0]);
        width = height = 2 * std::abs(way);
      }
    }
    centre += Complex(shift.real() * width, shift.imag() * height) * direction;
    if (crop_.form == Form::square) width = height = std::max(width, height);
    return rectangle(centre, width, height, direction);
  }

  /// The turn, scale and shift that bring the keypoints nearest to the template, by least squares. Both name
  /// pixels by their indices, as the code that such models are trained with does.
  [[nodiscard]] ObjectView aligned() const {
    const std::vector<Position>& wanted = crop_.aligned_to;
    const auto count = static_cast<double>(wanted.size());
    Complex from;
    Complex to;
    for (size_t i = 0; i < wanted.size(); ++i) {
      from += point(i) / count;
      to += complex_of(wanted[i]) / count;
    }
    Complex agreement;
    double spread = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      agreement += (complex_of(wanted[i]) - to) * std::conj(point(i) - from);
      spread += std::norm(point(i) - from);
    }
    if (spread < 1 || std::abs(agreement) < 1) return skipped("its keypoints lie on one spot");
    const auto tilted_by = [&](double degrees) {
      const Complex step = spread / agreement * std::polar(1.0, degrees * std::numbers::pi / 180);
      const Complex half(0.5, 0.5);
      const Complex origin = from + half - (to + half) * step;
      return warped(
          {{step.real(), -step.imag(), origin.real(), step.imag(), step.real(), origin.imag(), 0, 0, 1}},
          {0, 0, input_.width(), input_.height()});
    };
    ObjectView seen = tilted_by(0);
    for (const double degrees : {-20, 20}) add_alternative(seen, tilted_by(degrees));
    return seen;
  }

  [[nodiscard]] ObjectView fitted(const Quadrilateral& corners, int widest) const {
    const double width = std::abs(side_of(corners, 0));
    const double height = std::abs(side_of(corners, 1));
    if (!is_convex(corners) || std::min(width, height) < 1)
      return skipped("its corners or keypoints enclose no convex shape");
    Rect target{0, 0, input_.width(), input_.height()};
    double across = crop_.scale.value_or(1);
    double down = across;
    if (input_.resize == Resize::fit_height) {
      target.width = static_cast<int>(std::min(std::ceil(target.height * width / height), 1.0 * widest));
    } else if (input_.resize != Resize::stretch) {
      const double wider = 1.0 * target.width / target.height / (width / height);
      across *= std::max(wider, 1.0);
      down /= std::min(wider, 1.0);
    }
    return warped(Homography::onto(corners) * Homography::scaling(across / target.width, down / target.height,
                                                                  {(1 - across) / 2, (1 - down) / 2}),
                  target);
  }

  [[nodiscard]] ObjectView warped(const Homography& to_shown, const Rect& target) const {
    const Homography to_stored = upright_.inverse() * to_shown;
    Position low{INFINITY, INFINITY};
    Position high{-INFINITY, -INFINITY};
    for (const int corner : {0, 1, 2, 3}) {
      const auto [x, y] = to_stored({corner % 2 == 0 ? 0.0 : target.width, corner < 2 ? 0.0 : target.height});
      low = {std::min(low.x, x), std::min(low.y, y)};
      high = {std::max(high.x, x), std::max(high.y, y)};
    }
    if (!(high.x - low.x + high.y - low.y < 1e6)) return skipped("its crop has no bounds");
    // With room for the taps.
    const Rect source =
        clipped(rounded({static_cast<float>(low.x - 2), static_cast<float>(low.y - 2),
                         static_cast<float>(high.x - low.x + 4), static_cast<float>(high.y - low.y + 4)}),
                frame_);
    if (source.width == 0 || source.height == 0)
      return skipped("its corners or keypoints lie outside the frame");
    return {Sampling{.frame = frame_,
                     .source = source,
                     .target = target,
                     .warp = Warp{to_stored, crop_.repeats_edge, crop_.as_mediapipe}}};
  }

  const PictureInput& input_;
  const Crop& crop_;
  const Frame& frame_;
  const Object& object_;
  Homography upright_;
};

}  // namespace

ObjectView crop_object(const PictureInput& input, int widest, const Frame& frame, const Object& object) {
  return Cropper(input, frame, object).view(widest);
}

}  // namespace sluice
