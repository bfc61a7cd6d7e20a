#include "elements/base/audio_inference.hpp"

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

namespace sluice::gst {
namespace {

// Each rise in latency has the application query every branch of its pipeline, so hundreds of streams must
// not find theirs by small steps. A filter's output is listened to, and gets less.
constexpr std::chrono::milliseconds kDetectorAllowance{50};
constexpr std::chrono::milliseconds kFilterAllowance{5};

}  // namespace

CapsPtr mono_audio_caps(const char* formats) {
  return CapsPtr(gst_caps_from_string(
      fmt::format("audio/x-raw,format={},layout=interleaved,channels=1,rate=[1,max]", formats).c_str()));
}

AsyncElement::Loaded AudioInference::load() {
  const int rate = rate_;
  const InferenceOptions given = options();
  const AudioReading reading{task_,           given.description, given.labels_file,
                             given.threshold, given.classes,     rate};
  CompileOptions compile{
      .precision = with_cause(Cause::bad_setting, [&] { return parse_precision(given.precision); })};
  Placement placement = place_model();
  const Model model(resolve_model(given.model));
  for (const std::string& warning : model.signature().warnings)
    post_warning(fmt::format("{}: {}.", model.path(), warning));
  const auto recipe = std::make_shared<const AudioRecipe>(find_audio_recipe(model, reading));
  require(rate == 0 || rate == recipe->framing.rate,
          "{} takes audio at {} Hz, but this stream is at {} Hz: audioresample converts it", model.path(),
          recipe->framing.rate, rate);
  compile.scaling.factors.resize(recipe->input + 1);
  compile.scaling.factors.back() = static_cast<float>(given.scale_factor);
  if (placement.device->target().quantises)
    compile.scaling = scaling_for(*recipe, model.scaling_for(compile.scaling));
  const std::shared_ptr<const Executable> executable =
      model.compile(recipe->inputs, placement.device, compile);
  std::vector<std::string> notes = recipe->assumptions;
  notes.push_back(fmt::format("it takes mono audio at {} Hz, which audioconvert ! audioresample can make",
                              fmt::join(recipe->rates, " or ")));
  if (const std::optional<FixedPointReport>& report = executable->model().fixed_point) {
    notes.push_back(fmt::format("{:.1f}% of the multiplies run in integers.", 100 * report->integer_share));
    notes.insert(notes.end(), report->notes.begin(), report->notes.end());
    if (report->integer_share < 0.5)
      post_warning(
          fmt::format("The CPU runs most of {}: `sluice inspect --device lowpower` says why.", model.path()));
  }
  announce(*placement.device, notes);
  return {Scheduler::of(*placement.device),
          {Engine::of(executable)},
          [this, recipe, tolerance = given.gap_tolerance] {
            recipe_ = recipe;
            tolerance_ = tolerance * GST_MSECOND;
            hold_back(nanoseconds(held_samples(*recipe, 1)));
            const std::scoped_lock lock(rates_mutex_);
            rates_ = recipe->rates;
          },
          std::move(placement.watch),
          recipe->task == AudioTask::filter ? kFilterAllowance : kDetectorAllowance};
}

void AudioInference::unload() {
  planned_.reset();
  run_.reset();
  recipe_.reset();
  rate_ = 0;
  warned_ = false;
  const std::scoped_lock lock(rates_mutex_);
  rates_.clear();
}

/// Each rate has a structure of its own, so that a resampler keeps one that fits and else takes the first.
CapsPtr AudioInference::transform_caps(GstPadDirection /*direction*/, GstCaps* caps) const {
  const std::scoped_lock lock(rates_mutex_);
  const CapsPtr allowed(rates_.empty() ? gst_caps_new_any() : gst_caps_new_empty());
  for (const int rate : rates_)
    gst_caps_append_structure(allowed.get(),
                              gst_structure_new("audio/x-raw", "rate", G_TYPE_INT, rate, nullptr));
  return intersect(caps, allowed.get());
}

void AudioInference::observe(GstEvent* event) {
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

void AudioInference::set_format(GstEvent* event) {
  GstCaps* caps = caps_in(event);
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  int rate = 0;
  require(gst_structure_get_int(fields, "rate", &rate) != FALSE && recipe_,
          "these caps are not usable audio: {}", take_string(gst_caps_to_string(caps)));
  integers_ = g_strcmp0(gst_structure_get_string(fields, "format"), "S16LE") == 0;
  const int before = rate_.exchange(rate);
  if (rate == (before != 0 ? before : recipe_->framing.rate)) return;
  conclude();
  reload();
}

int64_t AudioInference::nanoseconds(int64_t samples) const {
  return static_cast<int64_t>(gst_util_uint64_scale_int_round(samples, GST_SECOND, recipe_->framing.rate));
}

std::vector<float> AudioInference::samples_of(GstBuffer* buffer) {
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
      post_warning("The audio has NaN or infinity in it, which counts as silence.");
  }
  return samples;
}

/// Ends the run if the buffer does not continue it, and starts one if there is none. Times come from counting
/// samples, so jitter does not reach them; where the timestamps drift, they follow within the tolerance.
void AudioInference::place(GstBuffer* buffer) {
  const int64_t time = GST_BUFFER_PTS_IS_VALID(buffer) ? static_cast<int64_t>(buffer->pts) : expected_;
  if (GST_BUFFER_IS_DISCONT(buffer) || std::abs(time - expected_) > tolerance_) conclude();
  expected_ = time;
  if (!run_) {
    run_ = begin_run(recipe_);
    windower_.emplace(recipe_->framing);
    origin_ = time;
  }
  const int64_t counted = time - nanoseconds(windower_->received());
  origin_ = std::clamp(origin_, counted - tolerance_, counted + tolerance_);
}

std::unique_ptr<AudioInference::BufferJob> AudioInference::stamped(std::unique_ptr<BufferJob> job) {
  job->run = run_;
  job->until = static_cast<GstClockTime>(std::max<int64_t>(origin_ + nanoseconds(job->received), 0));
  job->speed = segment_.format == GST_FORMAT_TIME ? segment_.applied_rate : 1;
  // Drift may put the origin before the first timestamp that a segment can convert.
  job->origin =
      stream_seconds(segment_, 0).value_or(0) + job->speed * static_cast<double>(origin_) / GST_SECOND;
  if (job->in_order && run_->spoilt.exchange(false)) job->afresh = true;
  return job;
}

bool AudioInference::wants(GstBuffer* buffer) {
  require(rate_ != 0, "a buffer came before its caps: upstream must say what audio it sends");
  require(rate_ == recipe_->framing.rate, "the model takes audio at {} Hz, not {}", recipe_->framing.rate,
          rate_.load());
  const std::vector<float> samples = samples_of(buffer);
  place(buffer);
  const int64_t before = windower_->received();
  auto job = std::make_unique<BufferJob>();
  job->plan(recipe_, *windower_, samples);
  expected_ += nanoseconds(job->received) - nanoseconds(before);
  hold_back(nanoseconds(held_samples(*recipe_, std::ssize(samples))));
  planned_ = stamped(std::move(job));
  return planned_->in_order;
}

void AudioInference::conclude() {
  if (!run_) return;
  auto job = std::make_unique<BufferJob>();
  job->plan_end(recipe_, *windower_);
  submit_alone(stamped(std::move(job)));
  run_.reset();
}

BufferPtr AudioInference::finish(BufferPtr buffer, std::unique_ptr<Job> job) {
  const auto& done = static_cast<const BufferJob&>(*job);
  if (done.non_finite) {
    done.run->spoilt = true;
    note_non_finite();
  }
  return deliver(std::move(buffer), done);
}

}  // namespace sluice::gst
