#include "core/import/pretrained.hpp"

#include <filesystem>
#include <set>

#include "core/base/cancel.hpp"
#include "core/base/error.hpp"
#include "core/base/hash.hpp"
#include "core/import/model_folder.hpp"
#include "core/import/onnx/parameters.hpp"
#include "core/import/sidecars.hpp"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxTextBytes = 64 << 20;
constexpr uint64_t kMaxWeightBytes = uint64_t{16} << 30U;
constexpr const char* kWhole = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";
constexpr const char* kEncoder = "encoder_model.onnx";

bool is_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

/// A repository keeps its exports in a folder below its settings.
fs::path folder_of(const std::string& path) {
  fs::path folder = is_file(path) ? fs::path(path).parent_path() : fs::path(current_snapshot(path));
  if (folder.empty()) folder = ".";
  const bool is_below =
      !is_file(folder / kConfigFile) && is_file(folder / kEncoder) && is_file(folder / ".." / kConfigFile);
  return is_below ? (folder / "..").lexically_normal() : folder;
}

bool names_weights(const fs::path& file) {
  const std::string name = file.filename();
  return file.extension() == ".safetensors" || name == kEncoder || name == "decoder_model.onnx" ||
         name == "decoder_model_merged.onnx";
}

}  // namespace

PretrainedFolder::PretrainedFolder(const std::string& path) : folder_(folder_of(path)) {
  std::error_code error;
  require(fs::exists(path, error), Cause::not_found, "there is no file or folder {}", path);
  require(!is_file(path) || names_weights(path), Cause::bad_model,
          "{} is neither a model's folder, nor its safetensors or the plain encoder or decoder of its export",
          path);
  const std::string config = text(std::string(kConfigFile));
  config_ = settings(std::string(kConfigFile));
  digest_ = sluice::digest(config);
  for (const std::string& name : weight_names(is_file(path) ? fs::path(path).filename() : "")) {
    require(has(name), Cause::not_found, "{} lacks the file {}", folder_, name);
    const std::string whole = fs::path(folder_) / name;
    const InputFile file(whole, kMaxWeightBytes);
    digest_ += weights_.emplace_back(WeightFile{whole, file, file.digest()}).digest;
    // An export that is too large for one file has its weights in another.
    if (has(name + "_data")) digest_ += InputFile(whole + "_data").digest();
  }
}

std::vector<std::string> PretrainedFolder::weight_names(const std::string& given) const {
  const bool wants_export = given.ends_with(".onnx");
  if (!wants_export && has(kIndex) && !has(kWhole)) {
    const JsonConfig places = settings(kIndex).object("weight_map");
    std::set<std::string> shards;
    for (const std::string& tensor : places.keys()) shards.insert(fs::path(places.text(tensor)).filename());
    return {shards.begin(), shards.end()};
  }
  if (!wants_export && (!given.empty() || has(kWhole))) return {given.empty() ? kWhole : given};
  for (const std::string place : {"", "onnx/"}) {
    const std::string merged = place + "decoder_model_merged.onnx";
    const std::string decoder = has(merged) ? merged : place + "decoder_model.onnx";
    if (has(place + kEncoder) || has(decoder)) return {place + kEncoder, decoder};
  }
  return {kWhole};
}

std::optional<JsonConfig> PretrainedFolder::find_config(const std::string& path) {
  try {
    if (is_file(path) && !names_weights(path)) return std::nullopt;
    const std::string file = folder_of(path) / kConfigFile;
    return JsonConfig(read_file(file, kMaxTextBytes), file);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool PretrainedFolder::has(const std::string& name) const { return is_file(fs::path(folder_) / name); }

std::string PretrainedFolder::text(const std::string& name) const {
  require(has(name), Cause::not_found, "{} lacks the file {}", folder_, name);
  return read_file(fs::path(folder_) / name, kMaxTextBytes);
}

JsonConfig PretrainedFolder::settings(const std::string& name) const {
  return with_cause(Cause::bad_model, [&] { return JsonConfig(text(name), fs::path(folder_) / name); });
}

safetensors::Checkpoint PretrainedFolder::read_checkpoint() const {
  safetensors::Checkpoint checkpoint{{}, config_};
  for (const WeightFile& weights : weights_) {
    Cancellable::check();
    const fs::path path(weights.path);
    in_context(path.filename().string(), [&] {
      std::vector<SourceFile> contents;
      contents.push_back({path.filename(), weights.file.read()});
      require(sluice::digest(contents[0].contents) == weights.digest, Cause::cannot_read,
              "it was overwritten while the model was in use, so load the model again");
      ModelFiles files(std::move(contents), path.parent_path());
      if (path.extension() != ".onnx")
        return checkpoint.tensors.merge(safetensors::parse_tensors(files.model().contents));
      // The encoder is exported alone, so its names lack their start.
      for (auto& [name, tensor] : onnx::module_parameters(files))
        checkpoint.tensors[(path.filename() == kEncoder ? "model.encoder." : "") + name] = std::move(tensor);
    });
  }
  return checkpoint;
}

}  // namespace sluice
