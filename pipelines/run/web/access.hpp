#pragma once

#include "pipelines/run/web/http_server.hpp"

namespace sluice::run {

inline constexpr const char* kChangesNeedToken =
    "changes need a token: set SLUICE_TOKEN, or token in the site file";

/// Why a request may have no more than the probes; empty if it may. `token` is empty if the site has none.
std::optional<Response> refusal_of(const Request& request, const std::string& token);

}  // namespace sluice::run
