#include <algorithm>

#include "core/graph/ops/expr.hpp"
#include "core/graph/ops/support.hpp"
#include "core/import/tflite/model.hpp"

// The data of constant tensors: dense, packed in half bytes, or sparse.

namespace sluice::tflite {
namespace {

/// The first of each pair is in the low half of its byte.
Tensor widen_nibbles(std::string_view bytes, int64_t count) {
  Tensor values({Element::i8, {count}});
  for (int64_t i = 0; i < count; ++i) {
    const int nibble = static_cast<uint8_t>(bytes[i / 2]) >> (i % 2 * 4) & 15;
    values.as<int8_t>()[i] = static_cast<int8_t>(nibble < 8 ? nibble : nibble - 16);
  }
  return values;
}

/// `count` elements as a vector.
Tensor read_values(const schema::Tensor& tensor, Element element, std::string_view bytes, int64_t count) {
  const Type type{element, {count}};
  const bool is_packed = tensor.type() == schema::TensorType::INT4;
  const size_t needed = is_packed ? (count + 1) / 2 : type.bytes();
  require(bytes.size() >= needed, "it has {} bytes of data, and needs {}", bytes.size(), needed);
  if (is_packed) return widen_nibbles(bytes, count);
  if (count == 0) return Tensor(type);
  // The cast makes each boolean 0 or 1.
  return Tensor::copy_of({element == Element::boolean ? Element::u8 : element, {count}}, bytes.data())
      .cast(element);
}

Ints index_list(schema::IndexVector type, const void* table) {
  require(table != nullptr, "a compressed level has no indices");
  switch (type) {
    case schema::IndexVector::Int32Vector:
      return ints_of(static_cast<const schema::Int32Vector*>(table)->values());
    case schema::IndexVector::Uint16Vector:
      return ints_of(static_cast<const schema::Uint16Vector*>(table)->values());
    case schema::IndexVector::Uint8Vector:
      return ints_of(static_cast<const schema::Uint8Vector*>(table)->values());
    default: fail("a compressed level has indices of an unknown type");
  }
}

/// A sparse tensor is a tree with one level for each axis, and one more for each axis that is cut into
/// blocks. The nodes of a level divide their parent along that axis.
struct Level {
  int64_t size = 0;
  int64_t stride = 0;  ///< in the dense tensor
};

/// In the order in which the tree has them.
std::vector<Level> levels_of(const schema::Sparsity& sparsity, const Shape& shape) {
  const Ints blocked_axes = ops::resolve_axes(ints_of(sparsity.block_map()), std::ssize(shape));
  const int64_t count = std::ssize(shape) + std::ssize(blocked_axes);
  const Ints order = ops::resolve_axes(ints_of(sparsity.traversal_order()), count);
  require(std::ssize(order) == count, "its sparse form has {} levels, and needs {}", order.size(), count);

  std::vector<Level> levels;
  for (const int64_t stride : dense_strides(shape)) levels.push_back({shape[levels.size()], stride});
  for (const int64_t axis : blocked_axes) {
    const int64_t place = std::ranges::find(order, std::ssize(levels)) - order.begin();
    const int64_t block = entry_of(sparsity.levels(), place, "sparse level").dense_size();
    const Level whole = levels[axis];
    require(block > 0 && whole.size % block == 0, "blocks of {} do not fit an axis of {}", block, whole.size);
    levels[axis] = {whole.size / block, whole.stride * block};
    levels.push_back({block, whole.stride});
  }
  std::vector<Level> ordered;
  for (const int64_t level : order) ordered.push_back(levels[level]);
  return ordered;
}

/// From where each node of one level starts in the dense tensor, the same for the next level.
Ints descend(const Ints& parents, const Level& level, const schema::SparseLevel& stored) {
  Ints children;
  if (stored.format() == schema::LevelFormat::DENSE) {
    for (const int64_t parent : parents) {
      for (int64_t index = 0; index < level.size; ++index) children.push_back(parent + index * level.stride);
    }
    return children;
  }
  const Ints segments = index_list(stored.segments_type(), stored.segments());
  const Ints indices = index_list(stored.indices_type(), stored.indices());
  require(segments.size() == parents.size() + 1 && segments[0] == 0 && std::ranges::is_sorted(segments) &&
              segments.back() <= std::ssize(indices),
          "the segments of its sparse form do not fit the indices");
  for (size_t parent = 0; parent < parents.size(); ++parent) {
    require(segments[parent + 1] - segments[parent] <= level.size, "a sparse row is longer than its axis");
    for (int64_t i = segments[parent]; i < segments[parent + 1]; ++i) {
      require(indices[i] >= 0 && indices[i] < level.size, "a sparse index is outside its axis");
      children.push_back(parents[parent] + indices[i] * level.stride);
    }
  }
  return children;
}

Tensor read_sparse(const schema::Tensor& tensor, const Type& type, std::string_view bytes) {
  Tensor dense(type);
  if (dense.count() == 0) return dense;
  const schema::Sparsity& sparsity = *tensor.sparsity();
  Ints places{0};
  for (int64_t depth = 0; const Level& level : levels_of(sparsity, type.shape))
    places = descend(places, level, entry_of(sparsity.levels(), depth++, "sparse level"));
  const Tensor values = read_values(tensor, type.element, bytes, std::ssize(places));
  for (int64_t i = 0; i < std::ssize(places); ++i) ops::copy_elements(values, i, dense, places[i]);
  return dense;
}

}  // namespace

Tensor Model::constant(const schema::Tensor& tensor) const {
  require(tensor.external_buffer() == 0,
          "its data is in another file, which is not supported; export the model with its weights inside");
  const std::string_view bytes = buffer(tensor.buffer());
  const Type type = declared_type(tensor);
  if (!type.is_static()) return {};
  if (tensor.sparsity() != nullptr) return read_sparse(tensor, type, bytes);
  if (bytes.empty() && type.count() > 0) return {};
  return read_values(tensor, type.element, bytes, type.count()).reshaped(type.shape);
}

}  // namespace sluice::tflite
