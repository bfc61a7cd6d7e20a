#include "core/import/converters.hpp"

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace sluice::importing {

void require_none(const UnsupportedOps& unsupported) {
  std::vector<std::string> entries;
  for (const auto& [type, places] : unsupported) {
    const std::string others = places.size() > 1 ? fmt::format(" and {} more", places.size() - 1) : "";
    entries.push_back(fmt::format("{} ({}{})", type, places[0], others));
  }
  require(entries.empty(), "unsupported ops: {}", joined(entries, "; "));
}

std::vector<std::string> opset_warnings(std::string_view format, int64_t opset, int64_t known) {
  if (opset <= known) return {};
  return {fmt::format(
      "the model uses {0} opset {1}, but the newest that Sluice knows is {2}; an op whose meaning has "
      "changed since then would give wrong results, so export the model with opset {2} or earlier, or "
      "update Sluice",
      format, opset, known)};
}

}  // namespace sluice::importing
