#include "core/graph/ops/indexing.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

void require_indices(Operands operands, size_t count) {
  require_operands(operands, count);
  require_integer(operands[1].type);
}

bool may_equal_shapes(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, may_equal); }

void require_shared_batch(const Type& data, const Type& indices, int64_t axes) {
  if (axes < 0 || axes > std::ssize(data.shape) || axes > std::ssize(indices.shape) ||
      !may_equal_shapes(axes_between(data.shape, 0, axes), axes_between(indices.shape, 0, axes))) {
    fail("{} and the indices {} do not share {} axes", to_string(data), to_string(indices), axes);
  }
}

void require_updates(const Type& updates, const Type& wanted, std::optional<BinaryKind> combine) {
  require_same_element(updates, wanted);
  if (!may_equal_shapes(updates.shape, wanted.shape))
    fail("the updates must be {} but are {}", to_string(wanted), to_string(updates));
  require(!combine || (*combine <= BinaryKind::max && *combine != BinaryKind::div),
          "updates cannot be combined in that way");
}

int64_t resolved(int64_t index, int64_t size) {
  if (index < -size || index >= size) fail("the index {} is outside an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

/// Runs of `length` elements in the data, in the order of the dense tensor that they are read into.
struct Runs {
  Ints starts;
  int64_t length = 1;
};

Runs element_runs(const Shape& data, const Tensor& indices, int64_t axis) {
  Runs runs{indices.to_ints()};
  Ints strides = dense_strides(data);
  const int64_t along = std::exchange(strides[axis], 0);
  auto start = runs.starts.begin();
  for (Rows rows(indices.shape(), {strides}); rows; rows.next()) {
    for (int64_t i = 0; i < rows.length; ++i, ++start)
      *start = resolved(*start, data[axis]) * along + rows.start[0] + i * rows.step[0];
  }
  return runs;
}

Runs tuple_runs(const Shape& data, const Tensor& indices, int64_t batch_axes) {
  const int64_t depth = indices.shape().back();
  const int64_t tuples = element_count(axes_between(indices.shape(), 0, indices.shape().size() - 1));
  const int64_t batches = element_count(axes_between(data, 0, batch_axes));
  Runs runs{{}, element_count(axes_between(data, batch_axes + depth))};
  const Ints numbers = indices.to_ints();
  for (int64_t tuple = 0; tuple < tuples; ++tuple) {
    int64_t position = tuple / (tuples / batches);
    for (int64_t i = 0; i < depth; ++i) {
      const int64_t size = data[batch_axes + i];
      position = position * size + resolved(numbers[tuple * depth + i], size);
    }
    runs.starts.push_back(position * runs.length);
  }
  return runs;
}

/// `kBytes` is the size of a run where that is one of the common ones, else 0.
template <size_t kBytes>
void read_runs(const Tensor& data, const Runs& runs, std::byte* to) {
  const size_t element = size_of(data.element());
  const size_t bytes = kBytes != 0 ? kBytes : runs.length * element;
  const std::byte* from = data.data();
  for (const int64_t start : runs.starts) {
    std::memcpy(to, from + start * element, bytes);
    to += bytes;
  }
}

void read(const Tensor& data, const Runs& runs, const Tensor& output) {
  const size_t bytes = runs.length * size_of(data.element());
  (bytes == 4 ? read_runs<4> : bytes == 8 ? read_runs<8> : read_runs<0>)(data, runs, output.data());
}

template <class T>
T combined(BinaryKind kind, T old, T update) {
  const auto wrapping = static_cast<Wrapping<T>>(old);
  switch (kind) {
    case BinaryKind::add: return static_cast<T>(wrapping + update);
    case BinaryKind::sub: return static_cast<T>(wrapping - update);
    case BinaryKind::mul: return static_cast<T>(wrapping * update);
    case BinaryKind::min: return std::min(old, update);
    default: return std::max(old, update);
  }
}

void write(Tensors inputs, const Runs& runs, std::optional<BinaryKind> combine, const Tensor& output) {
  if (!combine) {
    convert(inputs[0], output);
    for (int64_t i = 0; i < std::ssize(runs.starts); ++i)
      copy_elements(inputs[2], i * runs.length, output, runs.starts[i], runs.length);
    return;
  }
  compute_as(output.element(), output, [&, kind = *combine]<class T>(T /*tag*/, const Tensor& result) {
    convert(inputs[0], result);
    const Tensor updates = inputs[2].cast(result.element());
    const T* update = updates.as<T>().data();
    const auto all = result.as<T>();
    for (const int64_t start : runs.starts) {
      for (T& old : all.subspan(start, runs.length)) old = combined(kind, old, *update++);
    }
  });
}

}  // namespace

Types Gather::infer(Operands operands) const {
  require_indices(operands, 2);
  const Type& data = operands[0].type;
  const Type& indices = operands[1].type;
  const size_t along = require_axis(axis, data);
  require(batch_axes <= axis, "cannot gather along a batch axis");
  require_shared_batch(data, indices, batch_axes);
  return {{data.element,
           joined(joined(axes_between(data.shape, 0, along), axes_between(indices.shape, batch_axes)),
                  axes_between(data.shape, along + 1))}};
}

void Gather::evaluate(Tensors inputs, Tensors outputs) const {
  if (outputs[0].count() == 0) return;
  const AroundAxis around(inputs[0].shape(), axis);
  const int64_t batches = element_count(axes_between(inputs[0].shape(), 0, batch_axes));
  const Ints indices = inputs[1].to_ints();
  const int64_t each = std::ssize(indices) / batches;
  Runs runs{{}, around.inner};
  runs.starts.reserve(around.outer * each);
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    for (const int64_t index : std::span(indices).subspan(outer / (around.outer / batches) * each, each))
      runs.starts.push_back((outer * around.size + resolved(index, around.size)) * around.inner);
  }
  read(inputs[0], runs, outputs[0]);
}

Types GatherElements::infer(Operands operands) const {
  require_indices(operands, 2);
  const Type& data = operands[0].type;
  const Type& indices = operands[1].type;
  const size_t along = require_axis(axis, data);
  bool fits = indices.rank() == data.rank();
  for (size_t i = 0; fits && i < data.rank(); ++i)
    fits = i == along || data.shape[i] == kDynamic || indices.shape[i] <= data.shape[i];
  if (!fits) fail("the indices {} do not fit {}", to_string(indices), to_string(data));
  return {{data.element, indices.shape}};
}

void GatherElements::evaluate(Tensors inputs, Tensors outputs) const {
  read(inputs[0], element_runs(inputs[0].shape(), inputs[1], axis), outputs[0]);
}

Types GatherND::infer(Operands operands) const {
  require_indices(operands, 2);
  const Type& data = operands[0].type;
  const Type& indices = operands[1].type;
  require_shared_batch(data, indices, batch_axes);
  if (std::ssize(indices.shape) <= batch_axes || indices.shape.back() == kDynamic ||
      batch_axes + indices.shape.back() > std::ssize(data.shape)) {
    fail("the indices {} do not fit {}", to_string(indices), to_string(data));
  }
  return {{data.element, joined(axes_between(indices.shape, 0, indices.rank() - 1),
                                axes_between(data.shape, batch_axes + indices.shape.back()))}};
}

void GatherND::evaluate(Tensors inputs, Tensors outputs) const {
  if (outputs[0].count() == 0) return;
  read(inputs[0], tuple_runs(inputs[0].shape(), inputs[1], batch_axes), outputs[0]);
}

Types ScatterElements::infer(Operands operands) const {
  require_operands(operands, 3);
  require_updates(operands[2].type, GatherElements{axis}.infer(operands.first(2))[0], combine);
  return {operands[0].type};
}

void ScatterElements::evaluate(Tensors inputs, Tensors outputs) const {
  write(inputs, element_runs(inputs[0].shape(), inputs[1], axis), combine, outputs[0]);
}

Types ScatterND::infer(Operands operands) const {
  require_operands(operands, 3);
  require_updates(operands[2].type, GatherND{}.infer(operands.first(2))[0], combine);
  return {operands[0].type};
}

void ScatterND::evaluate(Tensors inputs, Tensors outputs) const {
  const Runs runs = inputs[2].count() == 0 ? Runs() : tuple_runs(inputs[0].shape(), inputs[1], 0);
  write(inputs, runs, combine, outputs[0]);
}

Expr gather(Expr x, Expr indices, int64_t axis, int64_t batch_axes) {
  const Gather op{x.axis(axis), batch_axes};
  if (!indices.constant() || batch_axes != 0 || !x.is_static() || indices.type().count() == 0)
    return emit(op, {x, indices});
  const Shape shape = Op(op).infer(x.graph().operands(ids({x, indices})))[0].shape;
  Ints picked = indices.constant().to_ints();
  for (int64_t& index : picked) index = resolved(index, x.size(axis));
  const int64_t step = picked.size() == 1 ? 1 : picked[1] - picked[0];
  const auto uneven = std::ranges::adjacent_find(picked, [&](int64_t a, int64_t b) { return b - a != step; });
  if (step == 0 || uneven != picked.end()) return emit(op, {x, indices});
  return reshape(slice(x, axis, picked[0], std::ssize(picked), step), shape);
}

Expr gather(Expr x, const Ints& indices, int64_t axis) {
  return gather(x, x.with(Tensor::ints(indices)), axis);
}

Expr gather_elements(Expr x, Expr indices, int64_t axis) {
  return emit(GatherElements{x.axis(axis)}, {x, indices});
}

Expr gather_nd(Expr x, Expr indices, int64_t batch_axes) { return emit(GatherND{batch_axes}, {x, indices}); }

Expr scatter_elements(Expr x, Expr indices, Expr updates, int64_t axis, std::optional<BinaryKind> combine) {
  return emit(ScatterElements{x.axis(axis), combine}, {x, indices, updates});
}

Expr scatter_nd(Expr x, Expr indices, Expr updates, std::optional<BinaryKind> combine) {
  const ScatterND op{combine};
  if (!indices.constant() || !x.is_static() || !updates.is_static() || updates.type().count() == 0)
    return emit(op, {x, indices, updates});
  // An assignment to a slice is exported with indices for every element. They are joined into long rows.
  static_cast<void>(op.infer(x.graph().operands(ids({x, indices, updates}))));
  const Runs runs = tuple_runs(x.shape(), indices.constant(), 0);
  int64_t row = std::gcd(x.type().count(), updates.type().count());
  for (int64_t i = 0; i < std::ssize(runs.starts); ++i) {
    if (i == 0 || runs.starts[i] != runs.starts[i - 1] + runs.length)
      row = std::gcd(row, std::gcd(runs.starts[i], i * runs.length));
  }
  Ints rows;
  for (size_t i = 0; i < runs.starts.size(); i += row / runs.length) rows.push_back(runs.starts[i] / row);
  const Expr row_indices = x.with(Tensor::ints(rows).reshaped({std::ssize(rows), 1}));
  return reshape(emit(op, {reshape(x, {-1, row}), row_indices, reshape(updates, {-1, row})}), x.shape());
}

}  // namespace sluice::ops
