#pragma once

#include <optional>

#include "core/base/error.hpp"
#include "core/graph/tensor.hpp"
#include "core/import/tflite/schema_generated.h"

// A TFLite file, read in place. FlatBuffers gives null for any list or string that a file leaves out, which
// the functions here take as empty.

namespace sluice::tflite {

template <class T>
using Tables = flatbuffers::Vector<flatbuffers::Offset<T>>;

template <class T>
size_t count_of(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? 0 : list->size();
}

/// Fails, calling it a `what`, if the list has no such entry.
template <class T>
const T& entry_of(const Tables<T>* list, int64_t index, std::string_view what) {
  require(index >= 0 && static_cast<size_t>(index) < count_of(list), "there is no {} {}", what, index);
  return *list->Get(index);
}

template <class T>
Ints ints_of(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? Ints() : Ints(list->begin(), list->end());
}

std::string text_of(const flatbuffers::String* text);

/// A file that has passed FlatBuffers' verifier, so that all its tables lie within it. The numbers by which
/// they refer to each other are checked as they are used.
class Model {
 public:
  explicit Model(std::string_view contents);

  /// The whole file, with whatever follows the FlatBuffer.
  [[nodiscard]] std::string_view contents() const { return contents_; }
  [[nodiscard]] const schema::Model& root() const { return *schema::GetModel(contents_.data()); }
  /// Number 0 is the model itself; others are branches, loop bodies and further signatures.
  [[nodiscard]] const schema::SubGraph& subgraph(int64_t index) const {
    return entry_of(root().subgraphs(), index, "subgraph");
  }
  [[nodiscard]] std::string_view buffer(int64_t index) const;
  [[nodiscard]] std::string_view custom_options(const schema::Operator& op) const;

  [[nodiscard]] const schema::OperatorCode& code_of(const schema::Operator& op) const {
    return entry_of(root().operator_codes(), op.opcode_index(), "operator code");
  }
  /// "CONV_2D", or a custom op's own name.
  [[nodiscard]] std::string type_of(const schema::Operator& op) const;

  /// A constant tensor's data, dense even if it is stored sparse. Empty for any other tensor.
  [[nodiscard]] Tensor constant(const schema::Tensor& tensor) const;

 private:
  [[nodiscard]] std::string_view stored(const flatbuffers::Vector<uint8_t>* within, uint64_t offset,
                                        uint64_t size) const;

  std::string contents_;
};

/// With kDynamic for the sizes that the file leaves open. A complex tensor is real, with a last axis of 2.
/// 4-bit integers are widened to 8. Fails on a type that has no Element.
Type declared_type(const schema::Tensor& tensor);

/// What a tensor's integers stand for: (integer - zero point) * scale. There is one of each, or one for each
/// index on `axis`.
struct Scales {
  std::vector<float> scales;
  Ints zero_points;
  int64_t axis = 0;
};

/// Nothing for floats, and for integers that stand for themselves.
std::optional<Scales> scales_of(const schema::Tensor& tensor);

/// Whether it has scales and is of 16 bits or fewer. Wider integers with scales are biases.
bool is_quantised(const schema::Tensor& tensor);

/// Names an op in messages, by its first output.
std::string label_of(const schema::SubGraph& subgraph, const schema::Operator& op);

}  // namespace sluice::tflite
