#pragma once

#include <string>

namespace sluice {

/// A model's folder in the Hub's cache holds a folder for each commit, and names the current one. Any other
/// folder is its own.
std::string current_snapshot(const std::string& path);

/// The model file that a folder stands for: the one with the usual name in Hugging Face's and Ultralytics'
/// folders, or else the only one. Fails, saying what to do, if there is none or there are several. A path
/// that is not a folder comes back as it is.
std::string model_in_folder(std::string path);

/// The file's name without its ending; or its folder's or repository's, where the file has one of the usual
/// names.
std::string name_of_model(const std::string& path);

/// The advice for Hugging Face weights that Sluice cannot run as they are.
std::string how_to_export(const std::string& folder);

}  // namespace sluice
