#include "pipelines/run/file_versions.hpp"

#include <sys/stat.h>

#include "core/base/error.hpp"
#include "core/base/hash.hpp"
#include "core/import/formats.hpp"
#include "core/import/model_folder.hpp"
#include "core/import/sidecars.hpp"

namespace sluice::run {
namespace {

std::string version_of_file(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return {};
  return fmt::format("{}:{}.{} ", file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
}

/// Those of a model's file or folder, with its description, weights and sidecars.
std::string model_versions(const std::string& model) {
  try {
    const std::string path = model_in_folder(model);
    const std::string stem = path.substr(0, path.rfind('.'));
    std::string versions = version_of_file(path) + version_of_file(stem + ".toml");
    for (const ModelFormat& format : model_formats()) {
      if (!format.weights_extension.empty())
        versions += version_of_file(stem + std::string(format.weights_extension));
    }
    for (const SourceFile& sidecar : read_sidecars(path)) versions += digest(sidecar.contents);
    return versions;
  } catch (const Error&) {
    return {};  // the element says what is wrong
  }
}

}  // namespace

std::string file_versions(const ElementConfig& element) {
  std::string versions;
  for (const auto& [key, value] : element.properties) {
    if (key == "model") versions += model_versions(value);
    if (key == "description" || key == "config" || key.ends_with("-file")) versions += version_of_file(value);
  }
  return versions;
}

}  // namespace sluice::run
