#pragma once

#include <functional>

#include "core/import/source.hpp"
#include "core/runtime/device.hpp"

// What the fuzz targets share. A refusal is a pass; a crash, a leak or any other exception is a finding.

namespace sluice::fuzz {

const std::shared_ptr<Device>& cpu();

void allowing_refusal(const std::function<void()>& action);

/// Loads a blob and runs it on made-up inputs.
void run_blob(std::string_view blob);

/// Imports, compiles and runs a model.
void run_model(std::vector<SourceFile> files);

}  // namespace sluice::fuzz
