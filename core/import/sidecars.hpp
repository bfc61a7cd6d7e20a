#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/import/source.hpp"

// Sidecars are the small files of settings that a publisher's tools save beside a model: Hugging Face's
// config.json and preprocessor_config.json, and Ultralytics' metadata.yaml. They count among the model's
// files, so a saved model keeps them, and each is also in the signature's metadata, under its file name.

namespace sluice {

inline constexpr std::string_view kConfigFile = "config.json";
inline constexpr std::string_view kPreprocessorFile = "preprocessor_config.json";
/// Newer releases of transformers may put the preprocessor's settings in this one.
inline constexpr std::string_view kProcessorFile = "processor_config.json";

/// Those that lie with the model at `path`, named relative to its folder. They may be another model's.
std::vector<SourceFile> read_sidecars(const std::string& path);

/// Whether a file of that name, relative to a model's folder, is one.
bool is_sidecar(const std::string& name);

/// Moves the sidecars among `files` that are another model's out, and copies the others to the signature.
/// `files` starts with the model. Without a `folder`, they were chosen when the model was saved.
void adopt_sidecars(std::vector<SourceFile>& files, const std::optional<std::string>& folder,
                    Signature& signature);

/// The text of an adopted sidecar; null if the model has none of that name.
const std::string* find_sidecar(const Signature& signature, std::string_view name);

}  // namespace sluice
