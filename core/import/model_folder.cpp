#include "core/import/model_folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/base/text.hpp"
#include "core/import/formats.hpp"

namespace sluice {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// As Optimum and transformers.js name the unquantised export.
constexpr std::array<std::string_view, 4> kUsualNames{"model.onnx", "onnx/model.onnx", "openvino_model.xml",
                                                      "openvino/openvino_model.xml"};

/// The names of the files in a folder and in its folders for exports, sorted. Links count as their targets.
Names files_in(const fs::path& folder) {
  Names names;
  std::error_code error;
  for (const char* part : {"", "onnx", "openvino"}) {
    for (const auto& entry : fs::directory_iterator(folder / part, error)) {
      const fs::path name = entry.path().filename();
      if (!name.string().starts_with('.') && !entry.is_directory(error)) names.push_back(part / name);
    }
  }
  std::ranges::sort(names);
  return names;
}

Names ending_in(const Names& names, std::string_view ending) {
  Names found = names;
  std::erase_if(found, [&](const std::string& name) { return !name.ends_with(ending); });
  return found;
}

/// The files that could be a folder's model, of the most likely kind that it has.
Names candidates(const Names& names) {
  for (const std::string_view usual : kUsualNames) {
    if (std::ranges::count(names, usual) != 0) return {std::string(usual)};
  }
  // Ultralytics puts other precisions beside these.
  if (std::ranges::count(names, "metadata.yaml") != 0) {
    for (const std::string_view ending : {".xml", "_float32.tflite"}) {
      if (Names found = ending_in(names, ending); !found.empty()) return found;
    }
  }
  Names exports;
  for (const ModelFormat& format : model_formats()) {
    if (format.extension == ".safetensors") continue;
    const Names found = ending_in(names, format.extension);
    exports.insert(exports.end(), found.begin(), found.end());
  }
  if (!exports.empty()) return exports;
  if (std::ranges::count(names, "model.safetensors") != 0) return {"model.safetensors"};
  return ending_in(names, ".safetensors");
}

}  // namespace

std::string current_snapshot(const std::string& path) {
  constexpr uint64_t kMaxNameBytes = 256;
  const fs::path folder(path);
  std::error_code error;
  if (!fs::is_regular_file(folder / "refs/main", error)) return folder;
  return folder / "snapshots" / trimmed(read_file(folder / "refs/main", kMaxNameBytes));
}

std::string model_in_folder(std::string path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return path;
  const fs::path folder = current_snapshot(path);
  const Names names = files_in(folder);
  const Names found = candidates(names);
  if (found.size() == 1) return folder / found[0];

  const bool is_sharded = std::ranges::count(names, "model.safetensors.index.json") != 0;
  require(found.empty() || is_sharded, Cause::bad_model,
          "{} is a folder with several models; name one of them: {}", folder.string(), joined(found));
  require(std::ranges::count(names, "config.json") == 0, Cause::bad_model,
          "{} has a config.json, but neither an ONNX file nor a single model.safetensors. {}", path,
          how_to_export(folder));
  Names extensions;
  for (const ModelFormat& format : model_formats()) extensions.emplace_back(format.extension);
  fail(Cause::bad_model, "{} is a folder with no model in it ({})", path, joined(extensions));
}

std::string name_of_model(const std::string& path) {
  std::string stem = fs::path(path).stem();
  if (!stem.starts_with("model") && !stem.starts_with("openvino_model")) return stem;
  std::error_code error;
  fs::path folder = fs::absolute(path, error).lexically_normal().parent_path();
  if (folder.filename() == "onnx" || folder.filename() == "openvino") folder = folder.parent_path();
  if (folder.parent_path().filename() != "snapshots")
    return folder.has_filename() ? folder.filename().string() : stem;
  // The Hub's cache has "models--OWNER--NAME/snapshots/COMMIT".
  const std::string repository = folder.parent_path().parent_path().filename();
  const size_t mark = repository.rfind("--");
  return mark == std::string::npos ? repository : repository.substr(mark + 2);
}

std::string how_to_export(const std::string& folder) {
  return fmt::format(
      "If it is a model for pictures, export it to ONNX, and give the new folder as the model:\n\n"
      "    optimum-cli export onnx --model {:?} --task TASK exported\n\n"
      "TASK is image-classification, feature-extraction, object-detection or semantic-segmentation",
      folder);
}

}  // namespace sluice
