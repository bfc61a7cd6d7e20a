#include "core/media/decoders/dense/layout.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace sluice::dense {

Layout Layout::read(Description& description, const Anchors& anchors) {
  Layout layout{description.choice("detect.layout", {"auto", "by-row", "by-column"}, Values::any)};
  if (std::ranges::any_of(anchors.levels(), [](const Level& level) { return level.anchors > 1; }))
    layout.by_anchor = description.flag("detect.anchor-order", "by-cell", "by-anchor");
  return layout;
}

Shape squeezed(Shape shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
  return shape;
}

Steps steps_along(const Level& level, int64_t row_step, int64_t value_step, Layout layout) {
  if (layout.by_anchor) return {row_step, row_step * level.grid.cells(), value_step};
  return {row_step * level.anchors, row_step, value_step};
}

std::vector<Arrangement> arrangements(const Shape& shape, const Level& level, int64_t values, Layout layout) {
  using Form = Arrangement::Form;
  const Shape axes = squeezed(shape);
  if (std::reduce(axes.begin(), axes.end(), int64_t{1}, std::multiplies()) != level.rows() * values)
    return {};
  const auto starts = [&](const Shape& sizes) {
    const Shape part = squeezed(sizes);
    return part.size() <= axes.size() && std::equal(part.begin(), part.end(), axes.begin());
  };
  const auto ends = [&](const Shape& sizes) {
    const Shape part = squeezed(sizes);
    return part.size() <= axes.size() && std::equal(part.rbegin(), part.rend(), axes.rbegin());
  };
  const int64_t height = level.grid.rows;
  const int64_t width = level.grid.columns;
  const int64_t cells = level.grid.cells();
  const int64_t anchors = level.anchors;

  std::vector<Arrangement> found;
  const auto add = [&](Form form, Steps steps) {
    found.push_back(
        {form, {cells > 1 ? steps.cell : 1, anchors > 1 ? steps.anchor : 1, values > 1 ? steps.value : 1}});
  };
  if (layout.values != Layout::Values::by_column) {
    if (starts({level.rows()})) add(Form::nv, steps_along(level, values, 1, layout));
    if (starts({height, width}) || starts({cells})) add(Form::hwav, {anchors * values, values, 1});
    if (starts({anchors, height, width}) || starts({anchors, cells}))
      add(Form::ahwv, {values, cells * values, 1});
  }
  if (layout.values != Layout::Values::by_row) {
    if (ends({level.rows()})) add(Form::vn, steps_along(level, 1, level.rows(), layout));
    if (ends({height, width}) || ends({cells})) add(Form::avhw, {1, values * cells, cells});
  }
  return found;
}

}  // namespace sluice::dense
