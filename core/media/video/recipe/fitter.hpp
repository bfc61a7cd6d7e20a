#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/media/decoders/value_checks.hpp"
#include "core/media/descriptions/families.hpp"
#include "core/media/video/recipe/recipe.hpp"

namespace sluice {

/// The table that describes a task's heads.
std::string_view table_of(Task task);
/// The task that a description has a table for.
std::optional<Task> task_of(const Description& description);

/// A description as far as its heads.
struct Attempt {
  Description description;
  PictureInput input;
  Types output_types;
  DecoderInputs model;

  /// The outputs that none of the heads made so far reads.
  [[nodiscard]] std::vector<Declared> unread_outputs() const;
};

/// Tries descriptions on one model, which must outlive it.
class Fitter {
 public:
  explicit Fitter(const ModelOutline& model) : model_(model) {}

  [[nodiscard]] const ModelOutline& model() const { return model_; }
  [[nodiscard]] bool is_size_open() const;
  /// "inputs ... and outputs ...", for messages.
  [[nodiscard]] std::string declared_ports() const;

  /// Throws Misfit if the model does not take the input that is described.
  Attempt prepare(Description description);
  [[nodiscard]] ModelPorts ports(const Attempt& attempt) const;
  /// Throws Misfit if the outputs are not what is described.
  Heads make_heads(Task task, Attempt& attempt, const Reading& reading, LabelSource& labels) const;
  /// The same without labels, for trying whether a description fits.
  Heads try_heads(Task task, Attempt& attempt) const;
  /// Runs the model on a test picture, if it can be run, and gives what the heads have against its values.
  [[nodiscard]] std::optional<Contradiction> probe(const Attempt& attempt, const Heads& heads) const;

  /// Fails as the importer did, if it failed at every size that was tried.
  void require_importable() const;

 private:
  const Types& output_types(const Specialisation& inputs);

  const ModelOutline& model_;
  std::vector<std::pair<std::vector<Shape>, Types>> imported_;
  std::string import_error_;
};

}  // namespace sluice
