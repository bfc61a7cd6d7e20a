#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/media/decoders/dense/field_map.hpp"

namespace sluice::dense {

/// How a box is made from a row's `centre`, `size` and `angle`.
struct BoxCoding {
  enum class Kind : uint8_t { decoded, offsets, linear, distances, yolov3, yolov5, fastestdet };
  enum class Angle : uint8_t { radians, degrees, sigmoid };

  Kind kind = Kind::decoded;
  BoxFormat format = BoxFormat::xyxy;
  bool y_first = false;
  Units units = Units::anchors;
  bool are_logits = false;  ///< the coding has a sigmoid, tanh or softmax, which the model has not applied
  int bins = 1;
  double centre_variance = 1;
  double size_variance = 1;
  std::vector<double> centre_scales;  ///< by level
  Angle angle = Angle::radians;

  /// From "detect.box-coding", which decides whether there must be anchors.
  static Kind read_kind(Description& description);
  static BoxCoding read(Description& description, Kind kind, const FieldList& fields, const Anchors& anchors);
  /// The value of "detect.box-format".
  static std::string_view name_of(BoxFormat format, bool y_first);

  /// Whether the coding has a sigmoid or a tanh.
  [[nodiscard]] bool is_squashed() const { return kind >= Kind::yolov3; }
  /// The box's four values, with x before y, and the mean in place of each histogram.
  [[nodiscard]] std::array<float, 4> values(const Rows& rows, const Site& site) const;
  /// Sets only the edges and the angle.
  [[nodiscard]] Candidate decode(const Rows& rows, const Site& site, const Anchor& anchor) const;
};

}  // namespace sluice::dense
