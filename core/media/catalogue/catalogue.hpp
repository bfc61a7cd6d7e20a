#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sluice {

/// What a file must be.
struct Pin {
  std::string sha256;  ///< in lower case
  uint64_t bytes = 0;
};

struct CatalogueFile {
  /// In a folder of models, and so also on a mirror: "yunet.onnx", "whisper-tiny/config.json".
  std::string path;
  Pin pin;
  std::string url;             ///< the publisher's, of the file or of the zip archive that holds it
  std::optional<Pin> archive;  ///< of that archive
  std::string member;          ///< the file's name in it
};

/// A pretrained model that can be asked for by name.
struct CatalogueEntry {
  std::string name;
  std::string summary;
  std::string licence;  ///< an SPDX identifier
  bool runs = true;     ///< or else Sluice can only pull it
  /// The file or folder that it becomes in a folder of models.
  std::string path;
  std::vector<CatalogueFile> files;  ///< the first is the model itself
  /// Files whose text is in the catalogue, such as the model's description, by their paths.
  std::map<std::string, std::string> texts;

  /// What its publisher must send.
  [[nodiscard]] uint64_t download_bytes() const;
};

/// The entries of the file that $SLUICE_CATALOGUE names, else those shipped with Sluice.
std::vector<CatalogueEntry> read_catalogue();
std::optional<CatalogueEntry> find_in_catalogue(const std::string& name);

}  // namespace sluice
