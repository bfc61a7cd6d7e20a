#pragma once

#include <string_view>

#include "core/media/descriptions/labels/literal.hpp"

namespace sluice {

/// Whether, comments aside, the text starts as one of TensorFlow's label maps (.pbtxt) does.
bool is_label_map(std::string_view text);

/// The id of each item, with its `display_name`, or else its `name`. Errors name the line.
Literal parse_label_map(std::string_view text);

}  // namespace sluice
