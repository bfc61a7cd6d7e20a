#pragma once

#include <string>

#include "core/import/source.hpp"
#include "core/media/findings.hpp"

namespace sluice {

/// A description for a user to edit, with the model's own names filled in.
std::string starting_point(Task task, const Signature& signature, bool is_size_open);

}  // namespace sluice
