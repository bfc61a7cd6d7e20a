#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/import/source.hpp"
#include "core/media/description.hpp"

namespace sluice {

/// A shipped description: one of the files in `descriptions`.
struct Family {
  std::string_view name;
  std::string_view toml;

  /// Its settings, then those of the family that it names, if any.
  [[nodiscard]] Description description() const;

  /// Whether it is ever chosen by a model's ports alone, and the names of these allow it. Needs no shapes.
  [[nodiscard]] bool may_match(const Signature& signature, std::string_view format) const;
  /// Whether each pattern of its [match] table is met by a port. `cells` are those of the input at strides 8,
  /// 16 and 32 together.
  [[nodiscard]] bool matches(std::span<const Declared> inputs, std::span<const Declared> outputs,
                             int64_t cells) const;
};

std::span<const Family> families();

/// The one that the description's key "family" names.
const Family& named_family(Description description);
const Family& family_called(std::string_view name);

}  // namespace sluice
