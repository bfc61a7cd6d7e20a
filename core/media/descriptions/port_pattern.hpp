#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/import/source.hpp"

// The shell wildcards by which descriptions name a model's inputs and outputs.

namespace sluice {

bool is_name_like(const std::string& name, const std::string& pattern);
/// The pattern is one such as "1x*x4". No wildcard stands for more than one axis.
bool is_shape_like(const Shape& shape, const std::string& pattern);

/// What a family asks of one of a model's inputs or outputs: a name, a shape and perhaps an element type,
/// with spaces between them, such as "scores *x{cells}x2". See docs/internals/contributing.md.
class PortPattern {
 public:
  explicit PortPattern(std::string_view text);

  /// Whether one of these ports fits, with the shapes that they have for a picture of this size.
  [[nodiscard]] bool is_met(std::span<const Declared> ports, int width, int height) const;
  /// False only if none can fit at any size. Needs just the ports as the model's file declares them.
  [[nodiscard]] bool may_be_met(std::span<const Declared> declared) const;
  /// The same without a look at the shapes, which a description may override.
  [[nodiscard]] bool is_named(std::span<const Declared> declared) const;

 private:
  [[nodiscard]] bool fits_but_for_shape(const Declared& port, size_t position) const;

  std::string name_;
  std::vector<std::string> shapes_;  ///< alternatives
  std::string element_ = "*";
};

}  // namespace sluice
