#pragma once

#include <nlohmann/json.hpp>

namespace sluice::run {

/// Connects to the `uri` of a request's body, and tells whether it gives a picture: with that picture and its
/// size, or with the cause. It takes up to 20 s, and fails only if the body is wrong.
nlohmann::json probe_camera(const nlohmann::json& body);

}  // namespace sluice::run
