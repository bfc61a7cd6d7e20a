#pragma once

#include <string_view>
#include <vector>

#include "core/import/source.hpp"
#include "core/media/descriptions/labels/literal.hpp"

namespace sluice {

/// The list or dictionary under `names` (Ultralytics), `label_list` (PaddleDetection) or `id2label`
/// (transformers), or a list that is the whole text. Fails if there is none, or if `nc` gives another number
/// of classes.
Literal parse_yaml_names(std::string_view text);

/// The top keys that hold a value or a flat list. A list is spelled "[1, 2]".
std::vector<MetadataEntry> parse_yaml_settings(std::string_view text);

}  // namespace sluice
