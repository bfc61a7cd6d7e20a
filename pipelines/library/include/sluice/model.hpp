#pragma once

// Running a model without a pipeline. Every function here may be called from several threads at once. Models
// with the same file and options share their weights and their device's queue, also with the elements.

#include <functional>
#include <optional>

#include "sluice/results.hpp"

namespace sluice::v1 {

/// What a callback is given.
template <class T>
struct Outcome {
  std::optional<T> value;  ///< empty if the run failed
  std::string error;

  /// Throws if the run failed.
  [[nodiscard]] const T& get() const {
    if (!value) throw Error(error);
    return *value;
  }
};

/// A model's callbacks come one at a time, in the order of their runs, on a thread of that model's. What one
/// throws is thrown again by `wait`.
template <class T>
using Callback = std::function<void(const Outcome<T>&)>;

/// Tensors in, tensors out.
class Model {
 public:
  /// `path` is a model file or a name from `sluice models list`. The options are "device", "precision" and
  /// "threads", the most cores that one run uses.
  SLUICE_API explicit Model(const std::string& path, const Options& options = {});
  /// Waits for the callbacks that are due.
  SLUICE_API ~Model();
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  [[nodiscard]] SLUICE_API std::vector<Port> inputs() const;
  [[nodiscard]] SLUICE_API std::vector<Port> outputs() const;

  /// An input is matched by its name, or without one by its place. The first run on new shapes compiles the
  /// model for them. The outputs own their data.
  [[nodiscard]] SLUICE_API std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;
  /// Returns once the run is queued, which waits while the device has enough to do. Inputs without an owner
  /// must last until the callback. If this throws, there is no callback.
  SLUICE_API void run(const std::vector<Tensor>& inputs, Callback<std::vector<Tensor>> done) const;
  /// Until every callback has returned.
  SLUICE_API void wait() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Frames in, results out: what an inference element does, with a model's description.
class Analyser {
 public:
  /// The options are the properties of sluicedetect and sluiceclassify, but for "model" and those that act
  /// along a track or skip frames; "threads"; and "task", which is "detect", "classify", "segment",
  /// "transform" or "infer", and by default what the model is for.
  SLUICE_API explicit Analyser(const std::string& path, const Options& options = {});
  /// Waits for the callbacks that are due.
  SLUICE_API ~Analyser();
  Analyser(const Analyser&) = delete;
  Analyser& operator=(const Analyser&) = delete;

  /// As the option of that name has it.
  [[nodiscard]] SLUICE_API std::string task() const;
  /// Sentences that say where the description came from and what was assumed.
  [[nodiscard]] SLUICE_API std::vector<std::string> assumptions() const;

  /// Whether a frame's results depend on the frames before it, through state, a clip or "change-tolerance".
  /// Give such an analyser one camera's frames, in order.
  [[nodiscard]] SLUICE_API bool is_temporal() const;
  /// The next frame is like a video's first.
  SLUICE_API void reset() const;

  [[nodiscard]] SLUICE_API Results run(const Frame& frame) const;
  /// Adds to what earlier analysers found in the frame; with "object-class", by running on those objects. For
  /// a "gallery", their detector must still exist at the first call.
  [[nodiscard]] SLUICE_API Results run(const Frame& frame, const Results& earlier) const;
  /// As for a Model: the pixels of a frame without an owner must last until the callback.
  SLUICE_API void run(const Frame& frame, Callback<Results> done) const;
  /// Until every callback has returned.
  SLUICE_API void wait() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice::v1
