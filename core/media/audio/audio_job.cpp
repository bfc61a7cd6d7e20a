#include "core/media/audio/audio_job.hpp"

#include <algorithm>
#include <cmath>

#include "core/media/decoders/decoder.hpp"

namespace sluice {
namespace {

/// The samples of earlier windows that a filter's output for one window adds to.
int64_t overlap_of(const AudioRecipe& recipe) {
  return recipe.features.is_framed() ? recipe.framing.context : 0;
}

std::vector<float> activated(std::span<const float> row, Scoring::Activation activation) {
  std::vector<float> scores(row.begin(), row.end());
  if (activation == Scoring::Activation::softmax) softmax(scores);
  if (activation == Scoring::Activation::sigmoid) {
    for (float& score : scores) score = std::isfinite(score) ? sigmoid(score) : NAN;
  }
  return scores;
}

}  // namespace

void AudioJob::plan(std::shared_ptr<const AudioRecipe> recipe, Windower& windower,
                    std::span<const float> samples) {
  recipe_ = std::move(recipe);
  take(windower.push(samples), windower);
}

void AudioJob::plan_end(std::shared_ptr<const AudioRecipe> recipe, Windower& windower) {
  recipe_ = std::move(recipe);
  ends = true;
  const Framing& framing = recipe_->framing;
  const int64_t samples = windower.received();
  const int64_t windows = recipe_->task == AudioTask::filter
                              ? framing.covering_windows(samples + overlap_of(*recipe_) + recipe_->delay)
                          : recipe_->scoring.pads_tail ? framing.covering_windows(samples)
                                                       : framing.whole_windows(samples);
  take(windower.finish(windows), windower);
}

void AudioJob::take(Excerpt excerpt, const Windower& windower) {
  excerpt_ = std::move(excerpt);
  first = excerpt_.first;
  received = windower.received();
  in_order = excerpt_.windows > 0;
  afresh = first == 0;
}

std::vector<ModelRun> AudioJob::next_runs(const Engine& engine, StreamState& state) {
  if (std::ssize(results) == excerpt_.windows) return {};
  inputs_ = recipe_->feed(excerpt_, std::ssize(results));
  return {{.engine = engine, .inputs = inputs_, .state = &state}};
}

void AudioJob::decode(const ModelRun& /*run*/, Tensors outputs, int /*row*/) {
  results.push_back(outputs[recipe_->output].to_floats());
  non_finite = non_finite || !all_finite(results.back());
  if (recipe_->task != AudioTask::infer) return;
  std::vector<RawTensor>& own = tensors.emplace_back();
  for (const auto& [index, name] : recipe_->raw_outputs) {
    const Tensor& output = outputs[index];
    own.push_back({name, std::string(name_of(output.element())), output.shape(),
                   std::make_shared<const std::vector<std::byte>>(output.data(),
                                                                  output.data() + output.type().bytes())});
  }
}

AudioResults raw_results(const AudioRecipe& recipe, const AudioJob& job, double origin, double speed) {
  const Framing& framing = recipe.framing;
  const auto time_of = [&](int64_t sample) {
    return origin + speed * static_cast<double>(sample) / framing.rate;
  };
  AudioResults found;
  std::vector<float>& features = found.features.emplace();
  int64_t position = job.first * framing.hop;
  for (size_t index = 0; index < job.results.size(); ++index, position += framing.hop) {
    const auto [start, end] = std::minmax({time_of(position), time_of(position + framing.window)});
    found.windows.push_back({.start = start, .end = end, .tensors = job.tensors[index]});
    features.insert(features.end(), job.results[index].begin(), job.results[index].end());
  }
  found.next = time_of(job.ends ? job.received : position);
  return found;
}

Scorer::Scorer(std::shared_ptr<const AudioRecipe> recipe)
    : recipe_(std::move(recipe)),
      finders_(recipe_->scoring.labels.size(), EventFinder(recipe_->scoring.rules)) {}

double Scorer::time_of(int64_t sample) const {
  return origin_ + speed_ * static_cast<double>(sample) / recipe_->framing.rate;
}

std::pair<double, double> Scorer::times_of(int64_t start, int64_t end) const {
  return std::minmax({time_of(start), time_of(end)});
}

AudioResults Scorer::read(const AudioJob& job, double origin, double speed) {
  origin_ = origin;
  speed_ = speed;
  const Framing& framing = recipe_->framing;
  const int64_t rows = recipe_->scoring.rows;
  const int64_t length = framing.window / rows;
  AudioResults found;
  int64_t position = job.first * framing.hop;
  for (const std::vector<float>& output : job.results) {
    for (int64_t row = 0; row < rows && position + row * length < job.received; ++row) {
      const int64_t start = position + row * length;
      found.windows.push_back(read_row(std::span(output).subspan(row * finders_.size(), finders_.size()),
                                       start, std::min(start + length, job.received)));
    }
    position += framing.hop;
  }
  found.next = time_of(job.ends ? job.received : position);
  if (!job.ends) return found;

  AudioWindow last{.start = found.next, .end = found.next};
  for (size_t label = 0; label < finders_.size(); ++label)
    add_event(last, label, finders_[label].finish(job.received));
  if (!last.events.empty()) found.windows.push_back(std::move(last));
  return found;
}

AudioWindow Scorer::read_row(std::span<const float> row, int64_t start, int64_t end) {
  const Scoring& scoring = recipe_->scoring;
  const std::vector<float> scores = activated(row, scoring.activation);
  const auto [from, to] = times_of(start, end);
  AudioWindow window{.start = from, .end = to};
  for (size_t label = 0; label < scores.size(); ++label) {
    const bool is_finite = std::isfinite(scores[label]);
    if (scoring.reported[label] && is_finite)
      window.scores.push_back({scoring.labels[label], static_cast<int>(label), scores[label]});
    if (!scoring.has_events[label]) continue;
    EventFinder& finder = finders_[label];
    add_event(window, label, finder.add(is_finite ? scores[label] : -INFINITY, start, end));
    if (finder.is_certain()) window.active.push_back(scoring.labels[label]);
    window.unsettled = window.unsettled || finder.is_open();
  }
  return window;
}

void Scorer::add_event(AudioWindow& window, size_t label,
                       const std::optional<EventFinder::Event>& event) const {
  if (!event) return;
  const auto [from, to] = times_of(event->start, event->end);
  window.events.push_back({recipe_->scoring.labels[label], static_cast<int>(label), from, to, event->peak});
}

Overlapper::Overlapper(std::shared_ptr<const AudioRecipe> recipe)
    : recipe_(std::move(recipe)),
      sums_(overlap_of(*recipe_) + recipe_->framing.hop),
      early_(overlap_of(*recipe_) + recipe_->delay) {}

int64_t Overlapper::latency(const AudioRecipe& recipe) {
  const Framing& framing = recipe.framing;
  return std::max(overlap_of(recipe) + recipe.delay + framing.hop - 1,
                  framing.ends == Ends::reflect ? framing.context : 0);
}

void Overlapper::read(const AudioJob& job) {
  const int64_t hop = recipe_->framing.hop;
  for (const std::vector<float>& output : job.results) {
    if (!job.non_finite || all_finite(output)) recipe_->features.add_inverse(output, sums_);
    const int64_t dropped = std::min(early_, hop);
    early_ -= dropped;
    done_.insert(done_.end(), sums_.begin() + dropped, sums_.begin() + hop);
    std::fill(std::copy(sums_.begin() + hop, sums_.end(), sums_.begin()), sums_.end(), 0.0F);
  }
}

void Overlapper::take(std::span<float> samples) {
  std::copy_n(done_.begin(), samples.size(), samples.begin());
  done_.erase(done_.begin(), done_.begin() + std::ssize(samples));
}

}  // namespace sluice
