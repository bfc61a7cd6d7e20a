#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/file.hpp"
#include "core/import/safetensors/checkpoint.hpp"

namespace sluice {

/// A Hugging Face folder whose network Sluice builds in several parts. Its weights are one or more
/// safetensors files, or else Optimum's ONNX export of an encoder and a decoder. They are kept open, and read
/// only when asked for. Errors name the file. Thread-safe.
class PretrainedFolder {
 public:
  /// `path` is the folder, or one of its files of weights.
  explicit PretrainedFolder(const std::string& path);

  /// The config.json that goes with `path`, if there is one that can be read.
  static std::optional<JsonConfig> find_config(const std::string& path);

  [[nodiscard]] const std::string& path() const { return folder_; }
  [[nodiscard]] const JsonConfig& config() const { return config_; }
  /// Of the config and the weights.
  [[nodiscard]] const std::string& digest() const { return digest_; }

  [[nodiscard]] bool has(const std::string& name) const;
  /// Of a small file in the folder. Fails if it is missing.
  [[nodiscard]] std::string text(const std::string& name) const;
  [[nodiscard]] JsonConfig settings(const std::string& name) const;
  /// Fails if a file of weights has been overwritten since it was opened.
  [[nodiscard]] safetensors::Checkpoint read_checkpoint() const;

 private:
  struct WeightFile {
    std::string path;
    InputFile file;
    std::string digest;
  };

  [[nodiscard]] std::vector<std::string> weight_names(const std::string& given) const;

  std::string folder_;
  JsonConfig config_;
  std::vector<WeightFile> weights_;
  std::string digest_;
};

}  // namespace sluice
