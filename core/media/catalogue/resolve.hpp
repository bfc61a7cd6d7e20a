#pragma once

#include <functional>
#include <string>

namespace sluice {

/// The file or folder that a `model` setting stands for. One that exists wins. A catalogue name gives its
/// place in the cache, and is first pulled as by `ModelStore::get`, unless $SLUICE_AUTO_PULL forbids that.
/// Anything else comes back unchanged.
std::string resolve_model(const std::string& name_or_path,
                          const std::function<void(int percent)>& listener = {});

/// Whether `resolve_model` would download. It fails where that would without trying.
bool needs_pull(const std::string& name_or_path);

}  // namespace sluice
