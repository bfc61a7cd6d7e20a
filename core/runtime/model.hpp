#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/compiler/quantise/calibration.hpp"
#include "core/compiler/specialisation.hpp"
#include "core/import/source.hpp"
#include "core/runtime/executable.hpp"

namespace sluice {

/// A model file (`.onnx` or `.slb`), ready to be compiled for particular inputs. It holds the file in
/// memory, and its executables do not need it: drop it once they exist. Copies share that memory. Errors name
/// the file.
class Model {
 public:
  explicit Model(std::string path);
  ~Model();

  [[nodiscard]] const std::string& path() const { return path_; }
  /// The name of the model file itself; for a `.slb` file, of the one that it was made from.
  [[nodiscard]] const std::string& source_name() const { return source_->files().at(0).name; }
  [[nodiscard]] const Signature& signature() const { return source_->signature(); }

  /// Makes this the 8-bit form of the model, for all that follows.
  void calibrate(Calibration calibration);

  /// The graph for these inputs, before any pass. May throw NeedsValues.
  [[nodiscard]] Graph import(const Specialisation& inputs) const;
  /// The types of the outputs for these inputs, without compiling. May throw NeedsValues.
  [[nodiscard]] Types output_types(const Specialisation& inputs) const;

  /// Gives the executable that this process already has for the same weights, inputs, options and device;
  /// else loads one from the `.slb` file or the cache; else compiles. May throw NeedsValues.
  [[nodiscard]] std::shared_ptr<const Executable> compile(const Specialisation& inputs,
                                                          const std::shared_ptr<Device>& device,
                                                          const CompileOptions& options = {}) const;

  /// Writes a `.slb` file: the compiled blob, and the source model for when that blob does not fit.
  void save(const std::string& path, const Specialisation& inputs, const Device& device,
            const CompileOptions& options) const;

  /// The input shapes that a `.slb` file was compiled for; empty for any other file.
  [[nodiscard]] const std::vector<Shape>& saved_shapes() const { return saved_shapes_; }
  /// `given`, with a factor for each input, and with what a `.slb` file holds in its gaps.
  [[nodiscard]] Scaling scaling_for(Scaling given) const;

 private:
  [[nodiscard]] Graph graph_for(const Specialisation& inputs) const;
  [[nodiscard]] std::string key(const Specialisation& inputs, const Target& target,
                                const CompileOptions& options) const;
  [[nodiscard]] std::string build(const Specialisation& inputs, const Target& target,
                                  const CompileOptions& options) const;

  std::string path_;
  std::shared_ptr<const Source> source_;
  std::string source_digest_;
  Calibration calibration_;
  Scaling saved_scaling_;
  std::vector<Shape> saved_shapes_;
  std::string saved_key_;
  std::string saved_blob_;
};

}  // namespace sluice
