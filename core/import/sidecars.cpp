#include "core/import/sidecars.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/file.hpp"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxBytes = 16 << 20;

std::string name_of_folder(const fs::path& folder) {
  std::error_code error;
  return fs::absolute(folder / "model", error).lexically_normal().parent_path().filename();
}

bool is_present(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

/// Any program may keep a config.json, and a saved model must not carry that off.
bool is_model_config(const fs::path& path) {
  try {
    const std::string text = read_file(path, kMaxBytes);
    const auto has = [&](std::string_view key) { return text.find(key) != std::string::npos; };
    return has("\"architectures\"") || has("\"id2label\"") || has("\"pretrained_cfg\"") ||
           (has("\"architecture\"") && has("\"crop_pct\""));
  } catch (const Error&) {
    return false;
  }
}

/// `place` is relative to the model's `folder`.
std::vector<fs::path> hugging_face_files(const fs::path& folder, const fs::path& place, bool needs_config) {
  std::vector<fs::path> names;
  for (const std::string_view name : {kPreprocessorFile, kProcessorFile}) {
    if (is_present(folder / place / name)) names.push_back(place / name);
  }
  const fs::path config = place / kConfigFile;
  if (is_present(folder / config) && (needs_config || !names.empty() || is_model_config(folder / config)))
    names.push_back(config);
  return names;
}

/// Hugging Face's tools give an export this input or this kind of name.
bool is_from_hugging_face(const std::string& name, const Signature& signature) {
  return name.starts_with("model") || name.starts_with("openvino_model") ||
         signature.format == "safetensors" ||
         std::ranges::count(signature.inputs, "pixel_values", &Declared::name) != 0;
}

bool is_from_ultralytics(const std::string& yaml, const fs::path& folder, const Signature& signature) {
  const auto type = std::ranges::find(signature.metadata, "model_info/model_type", &MetadataEntry::key);
  const std::string name = name_of_folder(folder);
  return name.ends_with("_openvino_model") || name.ends_with("_saved_model") ||
         (type != signature.metadata.end() && type->value.starts_with("YOLO")) ||
         (signature.format == "tflite" && yaml.find("author: Ultralytics") != std::string::npos);
}

}  // namespace

std::vector<SourceFile> read_sidecars(const std::string& path) {
  const fs::path model(path);
  const fs::path folder = model.parent_path();
  std::vector<fs::path> names = hugging_face_files(folder, "", model.extension() == ".safetensors");
  // A repository keeps its exports in a folder for each format, below its settings.
  if (const std::string name = name_of_folder(folder); name == "onnx" || name == "openvino") {
    for (const fs::path& above : hugging_face_files(folder, "..", false)) {
      if (std::ranges::count(names, above.filename()) == 0) names.push_back(above);
    }
  }
  if (model.extension() == ".xml" || model.extension() == ".tflite") {
    const fs::path yaml = is_present(folder / "metadata.yaml") ? fs::path("metadata.yaml")
                                                               : model.filename().replace_extension(".yaml");
    if (is_present(folder / yaml)) names.push_back(yaml);
  }
  std::vector<SourceFile> files;
  for (const fs::path& name : names) files.push_back({name, read_file(folder / name, kMaxBytes)});
  return files;
}

bool is_sidecar(const std::string& name) {
  const std::string file = fs::path(name).filename();
  return file == kConfigFile || file == kPreprocessorFile || file == kProcessorFile ||
         file.ends_with(".yaml");
}

void adopt_sidecars(std::vector<SourceFile>& files, const std::optional<std::string>& folder,
                    Signature& signature) {
  const auto is_its_own = [&](const SourceFile& file) {
    if (!folder) return true;
    return file.name.ends_with(".yaml") ? is_from_ultralytics(file.contents, *folder, signature)
                                        : is_from_hugging_face(files[0].name, signature);
  };
  for (auto file = files.begin() + 1; file != files.end();) {
    const std::string name = fs::path(file->name).filename();
    if (is_sidecar(name) && !is_its_own(*file)) {
      if (name == kPreprocessorFile) {
        signature.warnings.push_back(fmt::format(
            "{} is taken for another model's, and is not read. If it is this model's, give the model "
            "a name that starts with \"model\"",
            file->name));
      }
      file = files.erase(file);
      continue;
    }
    if (is_sidecar(name)) signature.metadata.insert(signature.metadata.begin(), {name, file->contents});
    ++file;
  }
}

const std::string* find_sidecar(const Signature& signature, std::string_view name) {
  const auto found =
      std::ranges::find(signature.metadata, fs::path(name).filename().string(), &MetadataEntry::key);
  return found != signature.metadata.end() ? &found->value : nullptr;
}

}  // namespace sluice
