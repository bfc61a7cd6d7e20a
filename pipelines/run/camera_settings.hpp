#pragma once

#include <nlohmann/json.hpp>

#include "pipelines/run/config.hpp"

// The settings of a camera that the API shows and changes, as JSON. None of them names an element, a file or
// a variable.

namespace sluice::run {

/// With every key, and with no secret in its addresses.
nlohmann::json shown_settings(const CameraConfig& camera);

/// What a request's body changes in `base`, the camera as the site file has it. `now` is the camera as it
/// runs and `earlier` its changes so far: an address that is left out, or given as it is shown, stays as it
/// is.
nlohmann::json changes_in(const nlohmann::json& body, const CameraConfig& base, const CameraConfig& now,
                          const nlohmann::json& earlier);

/// Fails on any mistake in them, with `origin` in the places that are kept for later messages.
CameraConfig with_changes(CameraConfig camera, const nlohmann::json& changes, const std::string& origin);

}  // namespace sluice::run
