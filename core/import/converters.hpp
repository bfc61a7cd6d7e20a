#pragma once

#include <map>

#include "core/import/call.hpp"

// A converter spells one op of a model format in the graph's own ops.

namespace sluice::importing {

/// What a converter returns: one value or several.
struct Results {
  Results(ops::Expr value) : values{value} {}          // NOLINT(google-explicit-constructor)
  Results(ops::Exprs all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  ops::Exprs values;
};

template <class FormatCall>
struct Converter {
  std::string_view type;
  Results (*convert)(const FormatCall&);
  int64_t first_opset = 1;  ///< earlier versions of the op mean something else
};

/// The converter for an op that is one function of its first input.
template <ops::UnaryKind kKind, class FormatCall>
Results unary_op(const FormatCall& call) {
  return ops::unary(kKind, call[0]);
}

/// The elementwise functions that have one name and one meaning in both ONNX and OpenVINO.
template <class FormatCall>
std::vector<Converter<FormatCall>> common_converters() {
  using namespace ops;
  using U = UnaryKind;
  return {
      {"Abs", unary_op<U::abs>},
      {"Acos", unary_op<U::acos>},
      {"Acosh", unary_op<U::acosh>},
      {"Asin", unary_op<U::asin>},
      {"Asinh", unary_op<U::asinh>},
      {"Atan", unary_op<U::atan>},
      {"Atanh", unary_op<U::atanh>},
      {"BitwiseNot", unary_op<U::invert>},
      {"Cos", unary_op<U::cos>},
      {"Cosh", unary_op<U::cosh>},
      {"Exp", unary_op<U::exp>},
      {"IsNaN", [](const FormatCall& c) -> Results { return unary(U::invert, equal(c[0], c[0])); }},
      {"Log", unary_op<U::log>},
      {"Mish",
       [](const FormatCall& c) -> Results { return c[0] * unary(U::tanh, unary(U::softplus, c[0])); }},
      {"Sigmoid", unary_op<U::sigmoid>},
      {"Sign", unary_op<U::sign>},
      {"Sin", unary_op<U::sin>},
      {"Sinh", unary_op<U::sinh>},
      {"Sqrt", unary_op<U::sqrt>},
      {"Tan", unary_op<U::tan>},
      {"Tanh", unary_op<U::tanh>},
  };
}

/// All the converters of one format.
template <class FormatCall>
class ConverterTable {
 public:
  ConverterTable(std::initializer_list<std::vector<Converter<FormatCall>>> lists) {
    for (const auto& list : lists) {
      for (const auto& converter : list) by_type_.emplace(converter.type, converter);
    }
  }

  /// Null if that version of the op is not supported.
  [[nodiscard]] const Converter<FormatCall>* find(std::string_view type, int64_t opset) const {
    const auto found = by_type_.find(type);
    return found != by_type_.end() && opset >= found->second.first_opset ? &found->second : nullptr;
  }

  /// Sorted.
  [[nodiscard]] std::vector<std::string> types() const {
    std::vector<std::string> types;
    for (const auto& entry : by_type_) types.emplace_back(entry.first);
    return types;
  }

 private:
  std::map<std::string_view, Converter<FormatCall>> by_type_;
};

/// For each op without a converter, the places where a model uses it, such as "opset 9, node 'x'".
using UnsupportedOps = std::map<std::string, std::vector<std::string>>;

/// Fails with one error that lists them all, so that a user learns of them at once.
void require_none(const UnsupportedOps& unsupported);

/// What to tell the user of a file whose ops are of a later version than `known`; nothing for any other.
std::vector<std::string> opset_warnings(std::string_view format, int64_t opset, int64_t known);

}  // namespace sluice::importing
