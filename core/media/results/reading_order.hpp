#pragma once

#include <functional>

#include "core/frame/frame.hpp"
#include "core/media/results/results.hpp"

namespace sluice {

/// The direction, clockwise from the right, in which a line of text that lies at this angle is taken to run:
/// rightwards, or downwards if it is nearly vertical.
double reading_direction(double radians);

/// From the top, and then from the left, of a page that is turned as most of its lines are. Columns of
/// vertical text so go from the right.
void sort_for_reading(std::vector<Object>& lines, const Frame& frame);

/// Reverses the sorted lines of each page, at any depth, that lies upside down: one on which most of the text
/// that was read has `turn_attribute` at 180. `finds_lines` is asked of the objects' stages.
void turn_pages(std::vector<Object>& objects, const std::string& turn_attribute,
                const std::function<bool(int)>& finds_lines);

}  // namespace sluice
