#pragma once

#include <span>

#include "core/import/model_files.hpp"

namespace sluice {

/// A model as its format has parsed it.
class Importer {
 public:
  virtual ~Importer() = default;

  [[nodiscard]] virtual Signature signature() const = 0;
  /// Adds the model's ops to `graph`: from the values of the signature's inputs to those of its outputs.
  [[nodiscard]] virtual Values convert(Graph& graph, const Values& inputs) const = 0;
};

/// A kind of model file. The rest of the product knows formats only through this.
struct ModelFormat {
  std::string_view name;               ///< "openvino", as descriptions spell it
  std::string_view title;              ///< "OpenVINO IR"
  std::string_view extension;          ///< ".xml"
  std::string_view weights_extension;  ///< ".bin", if weights lie beside the model under its name
  /// Whether a file starts as this format's do. It may be given only the first 64 KiB.
  bool (*recognises)(std::string_view contents);
  /// One error lists every op that is not supported.
  std::unique_ptr<Importer> (*parse)(ModelFiles& files);
  /// Sorted. An op outside the standard domain has its domain in front: "com.microsoft.QLinearAdd".
  std::vector<std::string> (*supported_ops)();
};

std::span<const ModelFormat> model_formats();

/// By a file's contents: its name decides nothing.
const ModelFormat& format_of(std::string_view contents);

}  // namespace sluice
