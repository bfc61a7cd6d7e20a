#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/graph.hpp"

namespace sluice {

/// What the integers of an input or output stand for: (integer - zero_point) * scale.
struct PortQuantisation {
  float scale = 1;
  int32_t zero_point = 0;
};

/// A model input or output as its file declares it. Symbolic sizes are kDynamic.
struct Declared {
  std::string name;
  Type type;
  bool has_shape = true;  ///< false if the file gives not even a rank
  std::optional<PortQuantisation> quantisation;
};

struct MetadataEntry {
  std::string key;
  std::string value;
};

struct Signature {
  std::vector<Declared> inputs;
  std::vector<Declared> outputs;
  std::vector<MetadataEntry> metadata;
  std::vector<StatePorts> state;  ///< these inputs and outputs follow the others
  /// Sentences that every user of the model must be shown: why its results may not be what its author meant.
  std::vector<std::string> warnings;
  std::string format;  ///< the `ModelFormat`'s name
};

/// One of the files that make up a model. The name is relative to the model's folder.
struct SourceFile {
  std::string name;
  std::string contents;
};

/// What an import fixes about one input.
struct InputBinding {
  Shape shape;   ///< static
  Tensor value;  ///< if set, the graph uses this constant, and the input stays but is unused
};

/// Thrown by an import when a shape, axis or branch depends on the values of small inputs. The caller
/// binds those and imports again. Not an Error, so that it passes through `in_context`.
struct NeedsValues {
  std::vector<size_t> inputs;
};

class Importer;
class ModelFiles;

/// A parsed model file, from which graphs are built for particular input shapes.
class Source {
 public:
  explicit Source(ModelFiles files);
  ~Source();

  [[nodiscard]] const Signature& signature() const { return signature_; }
  /// The model file first, then the weight files it names: all that `parse_source` needs.
  [[nodiscard]] const std::vector<SourceFile>& files() const { return files_; }
  /// One binding per input. The graph's inputs and outputs are the signature's, in order. A shape may
  /// differ from the declared one: the ops decide whether it works. With `real_ports`, a quantised input or
  /// output is the f32 that its integers stand for. Thread-safe.
  [[nodiscard]] Graph import(const std::vector<InputBinding>& bindings, bool real_ports = false) const;

 private:
  std::unique_ptr<const Importer> importer_;
  Signature signature_;
  std::vector<SourceFile> files_;
};

/// Reads a model and its weight files. Errors name the file.
std::unique_ptr<Source> read_source(const std::string& path);

/// The same from memory: `files` is what `Source::files` gave.
std::unique_ptr<Source> parse_source(std::vector<SourceFile> files);

}  // namespace sluice
