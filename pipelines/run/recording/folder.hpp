#pragma once

#include <string>

#include "pipelines/run/recording/catalogue.hpp"

namespace sluice::run {

/// Lists the recordings that earlier runs left, oldest first. On the way it deletes the beginnings of files
/// that a crash left, and takes other users' rights away from the rest. What is not named as a recording is
/// left alone, and what cannot be read is passed over.
Catalogue recover_folder(const std::string& folder);

}  // namespace sluice::run
