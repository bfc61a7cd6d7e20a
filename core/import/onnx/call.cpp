#include "core/import/onnx/call.hpp"

#include <algorithm>

namespace sluice::onnx {
namespace {

const Attribute* find_attribute(const std::vector<Attribute>& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

template <class T>
const T& only(const std::vector<T>& values, std::string_view name, std::string_view kind) {
  require(values.size() == 1, "the attribute '{}' must be one {}", name, kind);
  return values[0];
}

}  // namespace

std::optional<Ints> Call::list(std::string_view name, size_t index) const {
  if (optional(index)) return const_ints(index);
  if (const Attribute* given = attribute(name)) return given->ints;
  return std::nullopt;
}

const Attribute* Call::attribute(std::string_view name) const {
  const Attribute* found = find_attribute(node_.attributes, name);
  if (found == nullptr) {
    const auto function = context_.model.functions.find({node_.type, node_.overload});
    return function == context_.model.functions.end() ? nullptr
                                                      : find_attribute(function->second.defaults, name);
  }
  if (found->reference.empty()) return found;
  return context_.caller == nullptr ? nullptr : context_.caller->attribute(found->reference);
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (const Attribute* given = attribute(name)) return only(given->ints, name, "integer");
  require(fallback.has_value(), "the attribute '{}' is missing", name);
  return *fallback;
}

float Call::real(std::string_view name, float fallback) const {
  const Attribute* given = attribute(name);
  return given == nullptr ? fallback : only(given->floats, name, "float");
}

std::string_view Call::text(std::string_view name, std::string_view fallback) const {
  const Attribute* given = attribute(name);
  return given == nullptr ? fallback : only(given->strings, name, "string");
}

Ints Call::ints(std::string_view name, Ints fallback) const {
  const Attribute* given = attribute(name);
  if (given == nullptr) return fallback;
  return given->ints;
}

Element Call::element(std::string_view name, Element fallback) const {
  const int64_t data_type = integer(name, 0);
  return data_type == 0 ? fallback : element_of(data_type);
}

const Body& Call::body(std::string_view name) const {
  const Attribute* given = find_attribute(node_.attributes, name);
  require(given != nullptr && given->body, "the attribute '{}' must be a graph", name);
  return *given->body;
}

const Exprs& Call::captures(std::string_view name) const {
  static_cast<void>(body(name));
  return captures_[find_attribute(node_.attributes, name) - node_.attributes.data()];
}

}  // namespace sluice::onnx
