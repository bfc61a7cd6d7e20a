#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/graph/tensor.hpp"

// An op is a plain struct of attributes with these members, and one line in op_list.cpp:
//
//   static constexpr std::string_view kName;
//   Types infer(Operands operands) const;
//       Result types. Checks everything that `evaluate` and the kernels rely on, the attributes too,
//       since ops are also read from blobs. Sizes may be kDynamic.
//   void evaluate(Tensors inputs, Tensors outputs) const;
//       The reference semantics: the constant folder and the test oracle. Writes all of `outputs`,
//       which have the types that `infer` gives for these inputs and do not overlap them.
//   or, where the sizes of the results depend on the data,
//   std::vector<Tensor> run(Tensors inputs) const;
//
// and optionally:
//
//   std::optional<Values> decompose(Graph& graph, const Values& inputs) const;
//       Builds the same results from simpler ops, or declines. Used where a device lacks the op.
//   static constexpr Locality kLocality;
//       Lets the op run on a part of its result, in a band or a change-aware program. The default is `none`.
//   Region input_region(Operands operands, size_t operand, const Region& output) const;
//       The part of an operand that a part of the first result depends on. An axis that moves with an empty
//       axis of `output` is empty too. The default is the same place for an elementwise op, else everything.

namespace sluice {

class Graph;
class Op;

enum class ValueId : uint32_t {};
constexpr ValueId last_value(ValueId /*tag*/) { return ValueId{UINT32_MAX}; }
using Values = std::vector<ValueId>;

/// What is known of an operand before it runs: its type, and its data if that is constant.
struct Operand {
  Type type;
  Tensor constant;
};

using Operands = std::span<const Operand>;
using Tensors = std::span<const Tensor>;
using Types = std::vector<Type>;

/// A half-open range on one axis.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;
  bool operator==(const Interval&) const = default;
};

/// One interval per axis.
using Region = std::vector<Interval>;
Region whole_region(const Shape& shape);

/// Where in its operands an element of an op's result comes from.
enum class Locality : uint8_t {
  none,         ///< anywhere
  spatial,      ///< some rows and columns of the first, which is [batch, channel, spatial axes...]
  elementwise,  ///< the same place, after broadcasting
};

/// One op's functions, made from its struct by op_list.cpp. The `void*` is that struct.
struct OpRecord {
  std::string_view name;
  bool sizes_own_results;  ///< has `run`, not `evaluate`
  Locality locality;
  Types (*infer)(const void*, Operands);
  void (*evaluate)(const void*, Tensors, Tensors);
  std::vector<Tensor> (*run)(const void*, Tensors);
  bool (*decompose)(const void*, Graph&, const Values&, Values&);
  Region (*input_region)(const void*, Operands, size_t, const Region&);
  void (*save)(const void*, Writer&);
  Op (*load)(Reader&);
};

template <class T>
concept OpStruct = requires {
  T::kName;
};

/// Fails if no op has that name.
const OpRecord& op_record(std::string_view name);

/// Any op with its attributes. Immutable and cheap to copy.
class Op {
 public:
  Op() = default;

  template <OpStruct T>
  Op(T attributes)  // NOLINT(google-explicit-constructor): each op struct is an Op
      : record_(&op_record(T::kName)), attributes_(new T(std::move(attributes)), &destroy<T>) {}

  /// The attributes, or null if this is another op.
  template <OpStruct T>
  [[nodiscard]] const T* as() const {
    return name() == T::kName ? static_cast<const T*>(attributes_.get()) : nullptr;
  }

  [[nodiscard]] std::string_view name() const { return record_->name; }
  [[nodiscard]] bool sizes_own_results() const { return record_->sizes_own_results; }
  [[nodiscard]] Locality locality() const { return record_->locality; }

  /// Also checks the results against the limits of rank and size.
  [[nodiscard]] Types infer(Operands operands) const;
  /// Into outputs of the inferred types.
  void evaluate(Tensors inputs, Tensors outputs) const {
    record_->evaluate(attributes_.get(), inputs, outputs);
  }
  /// Checks the inputs, allocates the results and evaluates.
  [[nodiscard]] std::vector<Tensor> run(Tensors inputs) const;
  /// False if the op has no simpler form for these inputs.
  bool decompose(Graph& graph, const Values& inputs, Values& results) const {
    return record_->decompose(attributes_.get(), graph, inputs, results);
  }
  [[nodiscard]] Region input_region(Operands operands, size_t operand, const Region& output) const {
    return record_->input_region(attributes_.get(), operands, operand, output);
  }

  friend void save(Writer& writer, const Op& op);
  friend void load(Reader& reader, Op& op);

 private:
  template <class T>
  static void destroy(const void* attributes) {
    delete static_cast<const T*>(attributes);
  }

  const OpRecord* record_ = nullptr;
  std::shared_ptr<const void> attributes_;
};

}  // namespace sluice
