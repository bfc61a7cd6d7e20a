#pragma once

#include <string>

namespace sluice {

/// Fails if the file is of a kind that people take for a model and that Sluice does not read. The message
/// names the kind, and says how to get a file that works. Only the start of the file is read.
void refuse_foreign_file(const std::string& path);

}  // namespace sluice
