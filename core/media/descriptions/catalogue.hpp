#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sluice {

/// A model that `sluice models pull` can fetch.
struct CatalogueEntry {
  std::string name;
  std::string summary;
  std::string licence;  ///< an SPDX identifier
  std::string url;
  std::string sha256;    ///< of the file at `url`, in lower case
  uint64_t bytes = 0;    ///< of the file at `url`
  std::string exporter;  ///< the script that turns the download into ONNX; empty if it already is

  /// Where the model is once pulled. Fails if there is no cache folder.
  [[nodiscard]] std::string cached_path() const;
};

/// The entries of the file that $SLUICE_CATALOGUE names, else those shipped with Sluice.
std::vector<CatalogueEntry> read_catalogue();

/// The file that a `model` setting stands for. An existing file wins, or the one .xml file in a folder. A
/// catalogue name gives its cached file, or fails saying how to pull it. Anything else comes back unchanged.
/// Never uses the network.
std::string resolve_model(const std::string& name_or_path);

}  // namespace sluice
