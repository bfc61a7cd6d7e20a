#include "core/media/catalogue/resolve.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>

#include "core/base/environment.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/media/catalogue/pull.hpp"

namespace sluice {
namespace {

bool may_pull_on_first_use() {
  const std::string value = environment("SLUICE_AUTO_PULL");
  const auto is_value = [&](std::string_view word) { return equal_ignoring_case(value, word); };
  if (std::ranges::any_of(std::array{"0", "false", "no", "off"}, is_value)) return false;
  require(std::ranges::any_of(std::array{"", "1", "true", "yes", "on"}, is_value), Cause::bad_setting,
          "SLUICE_AUTO_PULL is '{}', but must be 0 or 1", value);
  return true;
}

/// The entry that the setting stands for, if any. Fails if it can be of no use.
std::optional<CatalogueEntry> entry_for(const std::string& name) {
  std::error_code error;
  if (std::filesystem::exists(name, error)) return std::nullopt;
  std::optional<CatalogueEntry> entry = find_in_catalogue(name);
  if (!entry) {
    require(name.empty() || name.find_first_of("./") != std::string::npos, Cause::not_found,
            "there is no file called {}, and no such name in `sluice models list`", name);
    return std::nullopt;
  }
  require(entry->runs, Cause::bad_model,
          "Sluice cannot run {0} yet; `sluice models pull {0}` only gets its files", name);
  require(ModelStore().find(*entry) || may_pull_on_first_use(), Cause::not_found,
          "the model {0} is not downloaded yet, and SLUICE_AUTO_PULL is off: run `sluice models pull {0}`",
          name);
  return entry;
}

}  // namespace

std::string resolve_model(const std::string& name_or_path, const PullListener& listener) {
  const std::optional<CatalogueEntry> entry = entry_for(name_or_path);
  return entry ? ModelStore().get(*entry, listener) : name_or_path;
}

bool needs_pull(const std::string& name_or_path) {
  const std::optional<CatalogueEntry> entry = entry_for(name_or_path);
  return entry && !ModelStore().find(*entry);
}

}  // namespace sluice
