#pragma once

#include <optional>
#include <string>

#include "core/media/catalogue/download.hpp"

namespace sluice {

/// The address or folder that $SLUICE_MODEL_MIRROR names, if it is set.
std::optional<Url> model_mirror();

/// Where this machine gets the file that its publisher has at `url`: from $HF_ENDPOINT for Hugging Face, from
/// $PIP_INDEX_URL for PyPI, and otherwise there. It may ask the index.
Url source_of(const std::string& url);

}  // namespace sluice
