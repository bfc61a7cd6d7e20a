#pragma once

#include <CLI/CLI.hpp>

namespace sluice::cli {

/// Adds `process` and `eval`.
void add_process_commands(CLI::App& app);

}  // namespace sluice::cli
