#include "elements/base/audio_feed.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "core/media/audio/examples.hpp"
#include "core/media/catalogue/resolve.hpp"
#include "core/program/program.hpp"
#include "core/program/target.hpp"
#include "elements/base/surroundings.hpp"
#include "elements/meta/audio_meta.hpp"

namespace sluice::gst {
namespace {

// Each rise in latency has the application query every branch of its pipeline, so hundreds of streams must
// not find theirs by small steps. A filter's output is listened to, and gets less.
constexpr std::chrono::milliseconds kDetectorAllowance{50};
constexpr std::chrono::milliseconds kFilterAllowance{5};

bool has_model(const AudioRecipe& recipe) { return !recipe.inputs.inputs.empty(); }

}  // namespace

CapsPtr mono_audio_caps(const char* formats) {
  return CapsPtr(gst_caps_from_string(
      fmt::format("audio/x-raw,format={},layout=interleaved,channels=1,rate=[1,max]", formats).c_str()));
}

AsyncElement::Loaded AudioFeed::load(AudioTask task) {
  const int rate = rate_;
  const InferenceOptions given = element_.options();
  const AudioReading reading{task, given.description, given.labels_file, given.threshold, given.classes,
                             rate};
  CompileOptions compile{
      .precision = with_cause(Cause::bad_setting, [&] { return parse_precision(given.precision); })};
  AsyncElement::Placement placement = element_.place_model();
  const Model model(resolve_model(given.model));
  for (const std::string& warning : model.signature().warnings)
    element_.post_warning(fmt::format("{}: {}.", model.path(), warning));
  const auto recipe = std::make_shared<const AudioRecipe>(find_audio_recipe(model, reading));
  std::function<void()> adopt = adoption(recipe, model.path());
  compile.scaling.factors.resize(recipe->input + 1);
  compile.scaling.factors.back() = static_cast<float>(given.scale_factor);
  if (placement.device->target().quantises)
    compile.scaling = scaling_for(*recipe, model.scaling_for(compile.scaling));
  const std::shared_ptr<const Executable> executable =
      model.compile(recipe->inputs, placement.device, compile);
  std::vector<std::string> notes = recipe->assumptions;
  notes.push_back(
      recipe->is_chained
          ? "it takes the output of the sluiceinfer before it"
          : fmt::format("it takes mono audio at {} Hz, which audioconvert ! audioresample can make",
                        fmt::join(recipe->rates, " or ")));
  if (const std::optional<FixedPointReport>& report = executable->model().fixed_point) {
    notes.push_back(fmt::format("{:.1f}% of the multiplies run in integers.", 100 * report->integer_share));
    notes.insert(notes.end(), report->notes.begin(), report->notes.end());
    if (report->integer_share < 0.5)
      element_.post_warning(
          fmt::format("The CPU runs most of {}: `sluice inspect --device lowpower` says why.", model.path()));
  }
  element_.announce(*placement.device, notes);
  return {Scheduler::of(*placement.device),
          {Engine::of(executable)},
          std::move(adopt),
          std::move(placement.watch),
          recipe->task == AudioTask::filter ? kFilterAllowance : kDetectorAllowance};
}

std::function<void()> AudioFeed::load_without_model(int rate) {
  return adoption(
      std::make_shared<const AudioRecipe>(AudioRecipe{.framing = {.rate = rate}, .rates = {rate}}),
      element_.options().model);
}

std::function<void()> AudioFeed::adoption(std::shared_ptr<const AudioRecipe> recipe,
                                          const std::string& model) {
  const int rate = rate_;
  require(rate == 0 || rate == recipe->framing.rate || recipe->is_chained,
          "{} takes audio at {} Hz, but this stream is at {} Hz: audioresample converts it", model,
          recipe->framing.rate, rate);
  return [this, recipe = std::move(recipe), tolerance = element_.options().gap_tolerance] {
    recipe_ = recipe;
    run_rate_ = recipe->framing.rate;
    tolerance_ = tolerance * GST_MSECOND;
    element_.hold_back(nanoseconds(client_.held_samples(*recipe, 1)));
    const std::scoped_lock lock(rates_mutex_);
    rates_ = recipe->rates;
  };
}

void AudioFeed::unload() {
  planned_.reset();
  run_.reset();
  recipe_.reset();
  rate_ = 0;
  warned_ = false;
  const std::scoped_lock lock(rates_mutex_);
  rates_.clear();
}

/// Each rate has a structure of its own, so that a resampler keeps one that fits and else takes the first.
CapsPtr AudioFeed::transform_caps(GstCaps* caps) const {
  const std::scoped_lock lock(rates_mutex_);
  const CapsPtr allowed(rates_.empty() ? gst_caps_new_any() : gst_caps_new_empty());
  for (const int rate : rates_)
    gst_caps_append_structure(allowed.get(),
                              gst_structure_new("audio/x-raw", "rate", G_TYPE_INT, rate, nullptr));
  return intersect(caps, allowed.get());
}

void AudioFeed::observe(GstEvent* event) {
  switch (GST_EVENT_TYPE(event)) {
    case GST_EVENT_FLUSH_STOP: run_.reset(); break;
    case GST_EVENT_CAPS: set_format(event); break;
    case GST_EVENT_SEGMENT: {
      GstSegment segment;
      gst_event_copy_segment(event, &segment);
      if (gst_segment_is_equal(&segment, &segment_) == FALSE) conclude();
      segment_ = segment;
      if (!run_) expected_ = segment.format == GST_FORMAT_TIME ? static_cast<int64_t>(segment.start) : 0;
      break;
    }
    case GST_EVENT_GAP: {
      conclude();
      GstClockTime start = 0;
      GstClockTime length = 0;
      gst_event_parse_gap(event, &start, &length);
      expected_ = static_cast<int64_t>(start + (GST_CLOCK_TIME_IS_VALID(length) ? length : 0));
      break;
    }
    case GST_EVENT_STREAM_START:
    case GST_EVENT_SEGMENT_DONE:
    case GST_EVENT_EOS: conclude(); break;
    default: break;
  }
}

void AudioFeed::set_format(GstEvent* event) {
  GstCaps* caps = caps_in(event);
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  int rate = 0;
  require(gst_structure_get_int(fields, "rate", &rate) != FALSE && recipe_,
          "these caps are not usable audio: {}", take_string(gst_caps_to_string(caps)));
  integers_ = g_strcmp0(gst_structure_get_string(fields, "format"), "S16LE") == 0;
  const int before = rate_.exchange(rate);
  if (rate == (before != 0 ? before : recipe_->framing.rate)) return;
  conclude();
  if (!recipe_->is_chained) element_.reload();
}

int64_t AudioFeed::nanoseconds(int64_t samples) const {
  return static_cast<int64_t>(gst_util_uint64_scale_int_round(samples, GST_SECOND, run_rate_));
}

std::vector<float> AudioFeed::samples_of(GstBuffer* buffer) {
  const size_t bytes = gst_buffer_get_size(buffer);
  const size_t width = integers_ ? sizeof(int16_t) : sizeof(float);
  require(bytes % width == 0, "a buffer of {} bytes does not hold whole samples of {} bytes", bytes, width);
  std::vector<float> samples(bytes / width);
  if (samples.empty()) return samples;
  if (integers_) {
    std::vector<int16_t> levels(samples.size());
    gst_buffer_extract(buffer, 0, levels.data(), bytes);
    std::ranges::transform(levels, samples.begin(),
                           [](int16_t level) { return static_cast<float>(level) / 32768; });
    return samples;
  }
  gst_buffer_extract(buffer, 0, samples.data(), bytes);
  for (float& sample : samples) {
    if (std::isfinite(sample)) continue;
    sample = 0;
    if (!std::exchange(warned_, true))
      element_.post_warning("The audio has NaN or infinity in it, which counts as silence.");
  }
  return samples;
}

/// What the model before this one made of the audio. Its pace shows whether it is the right one.
std::span<const float> AudioFeed::features_of(GstBuffer* buffer, int64_t samples) {
  const AudioResults* earlier = find_audio_results(buffer);
  if (earlier == nullptr || !earlier->features) {
    require(samples == 0, Cause::bad_setting,
            "{} takes the output of another model: put a sluiceinfer with that one before it",
            element_.options().model);
    return {};
  }
  if (earlier->features->empty()) return {};
  const auto seconds = [](int64_t count, int rate) { return static_cast<double>(count) / rate; };
  const int64_t values = windower_->received() + std::ssize(*earlier->features);
  const double lag = seconds(heard_, run_rate_) - seconds(values, recipe_->framing.rate);
  if (!first_lag_) first_lag_ = lag;
  if (lag < -0.01 || lag > *first_lag_ + seconds(samples, run_rate_) + 1) {
    fail(Cause::bad_setting, "{} takes {} values a second, but the model before it gives about {:.0f}",
         element_.options().model, recipe_->framing.rate,
         static_cast<double>(values) / seconds(heard_, run_rate_));
  }
  return *earlier->features;
}

/// Ends the run if the buffer does not continue it, and starts one if there is none. Times come from counting
/// samples, so jitter does not reach them; where the timestamps drift, they follow within the tolerance.
void AudioFeed::place(GstBuffer* buffer) {
  const int64_t time = GST_BUFFER_PTS_IS_VALID(buffer) ? static_cast<int64_t>(buffer->pts) : expected_;
  if (GST_BUFFER_IS_DISCONT(buffer) || std::abs(time - expected_) > tolerance_) conclude();
  expected_ = time;
  if (!run_) {
    run_ = client_.begin_run(recipe_);
    run_->recipe = recipe_;
    windower_.emplace(recipe_->framing);
    run_rate_ = rate_;
    heard_ = 0;
    first_lag_.reset();
    origin_ = time;
  }
  const int64_t counted = time - nanoseconds(heard_);
  origin_ = std::clamp(origin_, counted - tolerance_, counted + tolerance_);
}

std::unique_ptr<AudioFeed::BufferJob> AudioFeed::stamped(std::unique_ptr<BufferJob> job) {
  job->run = run_;
  job->heard = heard_;
  job->until = static_cast<GstClockTime>(std::max<int64_t>(origin_ + nanoseconds(heard_), 0));
  job->speed = segment_.format == GST_FORMAT_TIME ? segment_.applied_rate : 1;
  // Drift may put the origin before the first timestamp that a segment can convert.
  job->origin =
      stream_seconds(segment_, 0).value_or(0) + job->speed * static_cast<double>(origin_) / GST_SECOND;
  if (job->in_order && run_->spoilt.exchange(false)) job->afresh = true;
  return job;
}

bool AudioFeed::wants(GstBuffer* buffer) {
  require(rate_ != 0, "a buffer came before its caps: upstream must say what audio it sends");
  require(rate_ == recipe_->framing.rate || recipe_->is_chained, "the model takes audio at {} Hz, not {}",
          recipe_->framing.rate, rate_.load());
  std::vector<float> samples = samples_of(buffer);
  const int64_t count = std::ssize(samples);
  place(buffer);
  expected_ += nanoseconds(heard_ + count) - nanoseconds(heard_);
  heard_ += count;
  auto job = std::make_unique<BufferJob>();
  if (has_model(*recipe_)) {
    job->plan(recipe_, *windower_,
              recipe_->is_chained ? features_of(buffer, count) : std::span<const float>(samples));
  } else {
    job->samples = std::move(samples);
  }
  element_.hold_back(nanoseconds(client_.held_samples(*recipe_, count)));
  planned_ = stamped(std::move(job));
  return planned_->in_order;
}

void AudioFeed::conclude() {
  if (!run_) return;
  auto job = std::make_unique<BufferJob>();
  job->ends = true;
  if (has_model(*recipe_)) job->plan_end(recipe_, *windower_);
  element_.submit_alone(stamped(std::move(job)));
  run_.reset();
}

const AudioFeed::BufferJob& AudioFeed::finish(const Job& job) {
  const auto& done = static_cast<const BufferJob&>(job);
  if (done.non_finite) {
    done.run->spoilt = true;
    element_.note_non_finite();
  }
  return done;
}

BufferPtr AudioFeed::attach(BufferPtr buffer, const BufferJob& job, AudioResults results) {
  if (!buffer) {
    if (results.windows.empty()) return nullptr;
    buffer.reset(gst_buffer_new());
    buffer->pts = job.until;
    buffer->duration = 0;
  }
  if (const AudioResults* earlier = find_audio_results(buffer.get())) {
    std::vector<AudioWindow> kept = earlier->windows;
    // Tensors that only led to these results stay out of the records.
    if (job.run->recipe->is_chained)
      std::erase_if(kept, [](const AudioWindow& window) { return !window.tensors.empty(); });
    results.windows.insert(results.windows.begin(), kept.begin(), kept.end());
    results.next = std::min(results.next, earlier->next);
    if (!results.features) results.features = earlier->features;
  }
  buffer = writable(std::move(buffer));
  set_audio_results(buffer.get(), std::move(results));
  return buffer;
}

}  // namespace sluice::gst
