#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/compiler/quantise/calibration.hpp"
#include "core/compiler/specialisation.hpp"
#include "core/import/source.hpp"
#include "core/runtime/executable.hpp"

namespace sluice {

class ModelFile;

/// A model file of any format, ready to be compiled for particular inputs. A large one is read only for what
/// the cache lacks (see ModelFile). Its executables do not need it. Copies share the file, and errors name
/// it.
class Model {
 public:
  explicit Model(std::string path);
  ~Model();

  [[nodiscard]] const std::string& path() const;
  [[nodiscard]] const Signature& signature() const;
  /// Identifies the contents of its source.
  [[nodiscard]] const std::string& source_digest() const;

  /// Makes this the 8-bit form of the model, for all that follows.
  void calibrate(Calibration calibration);

  /// The graph for these inputs, before any pass. May throw NeedsValues.
  [[nodiscard]] Graph import(const Specialisation& inputs) const;
  /// The types of the outputs for these inputs, without compiling. May throw NeedsValues.
  [[nodiscard]] Types output_types(const Specialisation& inputs) const;
  /// The arithmetic of the convolutions and products as the file has them, before any pass saves some.
  [[nodiscard]] double gflop(const Specialisation& inputs) const;

  /// Gives the executable that this process already has for the same weights, inputs, options and device;
  /// else loads one from the `.slb` file or the cache; else compiles. May throw NeedsValues.
  [[nodiscard]] std::shared_ptr<const Executable> compile(const Specialisation& inputs,
                                                          const std::shared_ptr<Device>& device,
                                                          const CompileOptions& options = {}) const;

  /// Writes a `.slb` file: the compiled blob, and the source model for when that blob does not fit.
  void save(const std::string& saved_path, const Specialisation& inputs, const Device& device,
            const CompileOptions& options) const;

  /// The input shapes that a `.slb` file was compiled for; empty for any other file.
  [[nodiscard]] const std::vector<Shape>& saved_shapes() const;
  /// `given`, with a factor for each input, and with what a `.slb` file holds in its gaps.
  [[nodiscard]] Scaling scaling_for(Scaling given) const;

 private:
  struct Outline;

  [[nodiscard]] std::string outline_key(const Specialisation& inputs) const;
  /// What importing gave before, if the cache has that. Throws again what it threw.
  [[nodiscard]] std::optional<Outline> recall_outline(const Specialisation& inputs) const;
  [[nodiscard]] Outline outline(const Specialisation& inputs) const;
  [[nodiscard]] Graph graph_for(const Specialisation& inputs, bool calibrated) const;
  [[nodiscard]] std::string key(const Specialisation& inputs, const Target& target,
                                const CompileOptions& options) const;
  [[nodiscard]] CompiledModel build(const Specialisation& inputs, const Target& target,
                                    const CompileOptions& options) const;

  std::shared_ptr<const ModelFile> file_;
  Calibration calibration_;
};

}  // namespace sluice
