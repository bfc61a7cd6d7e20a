#pragma once

#include <deque>

#include "core/media/audio/audio_recipe.hpp"
#include "core/media/results/audio_results.hpp"
#include "core/runtime/job.hpp"

// A run is audio without a break. Its jobs go to one stream of a scheduler, and then, in order, to
// one Scorer or Overlapper.

namespace sluice {

/// The windows that some samples of a run complete: any number, even none.
class AudioJob : public Job {
 public:
  /// For the next samples of a run.
  void plan(std::shared_ptr<const AudioRecipe> recipe, Windower& windower, std::span<const float> samples);
  /// For the end of a run.
  void plan_end(std::shared_ptr<const AudioRecipe> recipe, Windower& windower);

  std::vector<ModelRun> next_runs(const Engine& engine, StreamState& state) override;
  void decode(const ModelRun& run, Tensors outputs, int row) override;

  int64_t first = 0;     ///< the number of its first window in the run
  int64_t received = 0;  ///< the run's samples so far
  bool ends = false;
  std::vector<std::vector<float>> results;      ///< the model's output for each window
  bool non_finite = false;                      ///< among the results
  std::vector<std::vector<RawTensor>> tensors;  ///< to infer: all its outputs for each window

 private:
  void take(Excerpt excerpt, const Windower& windower);

  std::shared_ptr<const AudioRecipe> recipe_;
  Excerpt excerpt_;
  std::vector<Tensor> inputs_;
};

/// A job's outputs as they came. The arguments are those of `Scorer::read`.
AudioResults raw_results(const AudioRecipe& recipe, const AudioJob& job, double origin, double speed);

/// Turns a detector's outputs into scores and events.
class Scorer {
 public:
  explicit Scorer(std::shared_ptr<const AudioRecipe> recipe);

  /// `origin` is the time of the run's first sample. `speed` is the time that a second of samples stands for:
  /// 2 for audio that was made twice as fast, and negative for audio that was reversed.
  AudioResults read(const AudioJob& job, double origin, double speed = 1);

 private:
  [[nodiscard]] double time_of(int64_t sample) const;
  /// The times of two samples, the earlier first.
  [[nodiscard]] std::pair<double, double> times_of(int64_t start, int64_t end) const;
  [[nodiscard]] AudioWindow read_row(std::span<const float> row, int64_t start, int64_t end);
  void add_event(AudioWindow& window, size_t label, const std::optional<EventFinder::Event>& event) const;

  std::shared_ptr<const AudioRecipe> recipe_;
  std::vector<EventFinder> finders_;  ///< by class
  double origin_ = 0;
  double speed_ = 1;
};

/// Overlap-add: turns a filter's outputs into as many samples as went in, with the model's delay taken out.
class Overlapper {
 public:
  explicit Overlapper(std::shared_ptr<const AudioRecipe> recipe);

  /// The most samples that must follow one before it can come out.
  [[nodiscard]] static int64_t latency(const AudioRecipe& recipe);

  /// An output with NaN or infinity in it counts as silence.
  void read(const AudioJob& job);
  /// Moves out the next samples, at most those that are available.
  void take(std::span<float> samples);
  [[nodiscard]] size_t available() const { return done_.size(); }

 private:
  std::shared_ptr<const AudioRecipe> recipe_;
  std::vector<float> sums_;  ///< what the next window adds to
  int64_t early_ = 0;        ///< samples still to drop, which come before the first that went in
  std::deque<float> done_;
};

}  // namespace sluice
