#pragma once

#include <string>

namespace sluice {

/// Prints the catalogue, with each model's licence and whether it has been pulled.
void list_models(bool json);

/// Downloads a model of the catalogue into the cache, unless it is there, and prints its path. Progress goes
/// to standard error. The cache gains the whole, checked model or nothing.
void pull_model(const std::string& name);

}  // namespace sluice
