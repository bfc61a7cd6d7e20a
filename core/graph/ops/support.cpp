#include "core/graph/ops/support.hpp"

#include <algorithm>
#include <cstring>

namespace sluice::ops {
namespace {

template <size_t kBytes>
void copy_spaced(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count) {
  constexpr auto kStride = static_cast<int64_t>(kBytes);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step * kStride, from + i * from_step * kStride, kBytes);
  }
}

std::byte* address(const Tensor& tensor, int64_t index) {
  return tensor.data() + index * static_cast<int64_t>(size_of(tensor.element()));
}

}  // namespace

void require_operands(Operands operands, size_t count) {
  require(operands.size() == count, "expected {} operands but got {}", count, operands.size());
}

void require_same_element(const Type& a, const Type& b) {
  if (a.element != b.element) fail("{} and {} differ in element type", to_string(a), to_string(b));
}

void require_float(const Type& type) {
  if (!is_float(type.element)) fail("expected floating point but got {}", to_string(type));
}

void require_integer(const Type& type) {
  if (is_float(type.element)) fail("expected integers but got {}", to_string(type));
}

size_t require_axis(int64_t axis, const Type& type) {
  if (axis < 0 || axis >= std::ssize(type.shape)) fail("{} has no axis {}", to_string(type), axis);
  return static_cast<size_t>(axis);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape result = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    int64_t& size = result[a.size() - b.size() + axis];
    if (b[axis] == 1) continue;
    if (size == 1 || size == kDynamic) size = b[axis];
    if (!may_equal(size, b[axis])) fail("cannot broadcast {} with {}", to_string(a), to_string(b));
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(),
                                                [](auto a, auto b) { return a == 1 || may_equal(a, b); });
}

Ints broadcast_strides(const Shape& from, const Shape& to) {
  Ints strides = dense_strides(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  return joined(Ints(to.size() - from.size(), 0), strides);
}

Region broadcast_region(const Shape& from, const Region& output) {
  Region region(output.end() - std::ssize(from), output.end());
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) region[axis] = {0, 1};
  }
  return region;
}

Shape axes_between(const Shape& shape, size_t begin, size_t end) {
  end = std::min(end, shape.size());
  const auto part = std::span(shape).first(end).subspan(std::min(begin, end));
  return {part.begin(), part.end()};
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

AroundAxis::AroundAxis(const Shape& shape, int64_t axis)
    : outer(element_count(std::span(shape).first(axis))),
      size(shape[axis]),
      inner(element_count(std::span(shape).subspan(axis + 1))) {}

Rows::Rows(const Shape& shape, const std::vector<Ints>& strides) {
  for (size_t index = 0; index < shape.size(); ++index) {
    done_ |= shape[index] == 0;
    if (shape[index] == 1) continue;
    Axis axis{shape[index], {}, 0};
    bool continues = !outer_.empty();
    for (size_t view = 0; view < strides.size(); ++view) {
      axis.strides.at(view) = strides[view][index];
      continues = continues && outer_.back().strides.at(view) == axis.size * axis.strides.at(view);
    }
    if (continues) {
      axis.size *= outer_.back().size;
      outer_.pop_back();
    }
    outer_.push_back(axis);
  }
  if (outer_.empty()) return;
  length = outer_.back().size;
  step = outer_.back().strides;
  outer_.pop_back();
}

void Rows::next() {
  for (auto axis = outer_.rbegin(); axis != outer_.rend(); ++axis) {
    const int64_t move = axis->index + 1 < axis->size ? 1 : -axis->index;
    axis->index += move;
    for (size_t view = 0; view < start.size(); ++view) start[view] += move * axis->strides[view];
    if (move == 1) return;
  }
  done_ = true;
}

void copy_block(const Shape& shape, const Tensor& from, const Placement& source, const Tensor& to,
                const Placement& target) {
  const size_t bytes = size_of(from.element());
  const auto copy = bytes == 1   ? copy_spaced<1>
                    : bytes == 2 ? copy_spaced<2>
                    : bytes == 4 ? copy_spaced<4>
                                 : copy_spaced<8>;
  for (Rows rows(shape, {source.strides, target.strides}); rows; rows.next()) {
    const std::byte* read = address(from, source.offset + rows.start[0]);
    std::byte* write = address(to, target.offset + rows.start[1]);
    if (rows.step[0] == 1 && rows.step[1] == 1) {
      std::memcpy(write, read, static_cast<size_t>(rows.length) * bytes);
    } else {
      copy(read, rows.step[0], write, rows.step[1], rows.length);
    }
  }
}

void copy_elements(const Tensor& from, int64_t source, const Tensor& to, int64_t target, int64_t count) {
  if (count == 0) return;
  std::memcpy(address(to, target), address(from, source), static_cast<size_t>(count) * size_of(to.element()));
}

void copy_slices(const Tensor& from, int64_t axis, const Ints& sources, const Tensor& to) {
  const AroundAxis read(from.shape(), axis);
  int64_t written = 0;
  for (int64_t outer = 0; outer < read.outer && read.inner != 0; ++outer) {
    for (const int64_t source : sources) {
      if (source >= 0)
        copy_elements(from, (outer * read.size + source) * read.inner, to, written, read.inner);
      written += read.inner;
    }
  }
}

Element compute_element(Element element) {
  if (element == Element::f64 || element == Element::u64) return element;
  return is_float(element) ? Element::f32 : Element::i64;
}

}  // namespace sluice::ops
