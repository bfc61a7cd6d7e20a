#pragma once

#include "pipelines/run/config.hpp"

namespace sluice::run {

/// A text that changes with the files that an element reads only as it starts.
std::string file_versions(const ElementConfig& element);

}  // namespace sluice::run
