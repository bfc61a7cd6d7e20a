#include <fmt/ranges.h>

#include "core/base/cancel.hpp"
#include "core/media/catalogue/resolve.hpp"
#include "core/media/speech/transcriber.hpp"
#include "devices/registry.hpp"
#include "elements/base/audio_inference.hpp"
#include "elements/base/event_message.hpp"
#include "elements/base/probe.hpp"
#include "elements/base/surroundings.hpp"
#include "elements/base/text_pad.hpp"

namespace sluice::gst {
namespace {

/// A live stream's subtitle comes after its words, and stays no longer than this.
constexpr GstClockTime kLongestLiveCue = 4 * GST_SECOND;

/// The base class only cuts the audio into runs. The model has a scheduler's stream of its own, which is fed
/// from the source pad's task, so that live audio passes while it runs.
class Transcribe final : public AudioInference {
 public:
  explicit Transcribe(GstElement* element) : AudioInference(element, AudioTask::detect) {
    // The text pad has other caps, and takes no part in the audio's queries.
    gst_pad_set_iterate_internal_links_function(sink_pad(), [](GstPad* /*pad*/, GstObject* parent) {
      GValue only = G_VALUE_INIT;
      g_value_take_object(g_value_init(&only, GST_TYPE_PAD),
                          gst_element_get_static_pad(GST_ELEMENT(parent), "src"));
      GstIterator* links = gst_iterator_new_single(GST_TYPE_PAD, &only);
      g_value_unset(&only);
      return links;
    });
    add_pad_probe(
        source_pad(),
        GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM | GST_PAD_PROBE_TYPE_EVENT_FLUSH,
        [this](GstPad* /*pad*/, GstPadProbeInfo* info) { return watch_output(probed_event(info)); });
  }

  static Properties own_properties() {
    Properties all = properties<kTranscribeElement>();
    all.insert(
        all.end(),
        {text_property("language",
                       "The language that is spoken, as a code such as en or de; or auto, to detect it",
                       "auto"),
         flag_property("translate", "Give the text in English, whatever is spoken", false),
         flag_property("timestamps",
                       "Cut the text into phrases, each with its own times. If false, all that the model "
                       "hears at once is one event",
                       true),
         text_property(
             "vad",
             "What finds the speech, so that the rest is skipped: a model such as silero-vad; signal, for "
             "loudness and pitch; off; or auto, for silero-vad where it can be had and else signal",
             "auto"),
         count_property(
             "pause",
             "Milliseconds without a voice that end an utterance, whose text a live stream then gets", 100,
             10000, 500),
         count_property("partial-interval",
                        "Milliseconds between partial-transcript events during a live utterance; 0 for none",
                        0, 60000, 1000)});
    return all;
  }

  GstPad* request_pad(GstPadTemplate* pad_template) override {
    if (text_pad()) return nullptr;
    const auto text = std::make_shared<TextPad>(pad_template, sink_pad());
    if (gst_element_add_pad(element(), text->pad()) == FALSE) return nullptr;
    const std::scoped_lock lock(shared_mutex_);
    for (const GstEventType type : {GST_EVENT_STREAM_START, GST_EVENT_SEGMENT}) {
      for (const EventPtr& passed : sticky_events(source_pad(), type)) text->mirror(passed.get());
    }
    text_ = text;
    return text->pad();
  }

  void release_pad(GstPad* pad) override {
    gst_pad_set_active(pad, FALSE);
    gst_element_remove_pad(element(), pad);
    const std::scoped_lock lock(shared_mutex_);
    text_.reset();
  }

 private:
  struct Setup {
    std::shared_ptr<const Recogniser> model;
    VoiceDetection voices;
    SpeechSettings settings;
    Pacing pacing;
    std::unique_ptr<Scheduler::Stream> stream;
  };

  struct SpokenRun final : Run {
    std::shared_ptr<const Setup> setup;
    bool is_live = false;
  };

  struct Held {
    BufferPtr buffer;
    int64_t end = 0;  ///< in samples of its run
  };

  Loaded load() override {
    const InferenceOptions given = options();
    const Precision precision =
        with_cause(Cause::bad_setting, [&] { return parse_precision(given.precision); });
    Placement placement = place_model();
    const auto setup = std::make_shared<Setup>();
    setup->model = open_recogniser(resolve_model(given.model), placement.device, precision);
    setup->settings = {text("language") == "auto" ? "" : text("language"), flag("translate"),
                       flag("timestamps")};
    setup->model->check(setup->settings);
    const auto [vad, warning] = choose_vad(text("vad"));
    if (!warning.empty()) post_warning(warning);
    setup->voices = load_voice_detection(vad, setup->model->rate, open_device("cpu"));
    setup->pacing = {.pause = count("pause") / 1e3, .partial_interval = count("partial-interval") / 1e3};
    const std::shared_ptr<Scheduler> scheduler = Scheduler::of(*placement.device);
    setup->stream = std::make_unique<Scheduler::Stream>(scheduler, setup->model->workload);

    std::vector<std::string> notes = setup->model->notes;
    notes.push_back(setup->voices.summary);
    notes.push_back(fmt::format("it takes mono audio at {} Hz, which audioconvert ! audioresample can make",
                                setup->model->rate));
    const std::function<void()> adopt_rate = feed().load_without_model(setup->model->rate);
    announce(*placement.device, notes);
    return {scheduler,
            {setup->model->workload.single},
            [this, setup, adopt_rate] {
              adopt_rate();
              const std::scoped_lock lock(shared_mutex_);
              setup_ = setup;
            },
            std::move(placement.watch)};
  }

  void unload() override {
    forget_run();
    AudioInference::unload();
    std::shared_ptr<const Setup> last;  // outlives the lock
    const std::scoped_lock lock(shared_mutex_);
    last.swap(setup_);
  }

  [[nodiscard]] std::shared_ptr<TextPad> text_pad() const {
    const std::scoped_lock lock(shared_mutex_);
    return text_;
  }

  [[nodiscard]] std::shared_ptr<const Setup> setup() const {
    const std::scoped_lock lock(shared_mutex_);
    return setup_;
  }

  [[nodiscard]] std::shared_ptr<Run> begin_run(
      const std::shared_ptr<const AudioRecipe>& /*recipe*/) const override {
    auto run = std::make_shared<SpokenRun>();
    run->setup = setup();
    run->is_live = is_fed_live(sink_pad()).value_or(false);
    return run;
  }

  void forget_run() {
    transcriber_.reset();
    run_.reset();
    held_.clear();
  }

  /// `event` is null for a buffer.
  GstPadProbeReturn watch_output(GstEvent* event) {
    const std::shared_ptr<TextPad> text = text_pad();
    // Whoever takes the text need not take the audio.
    if (event == nullptr)
      return text && gst_pad_is_linked(source_pad()) == FALSE ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
    if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_START) {
      if (const std::shared_ptr<const Setup> running = setup()) running->stream->flush();
    }
    if (text) text->mirror(event);
    return GST_PAD_PROBE_OK;
  }

  /// Empty if a flush or a stop came first.
  std::optional<Transcriber::Text> hear(const BufferJob& job) {
    if (job.run != run_) {
      forget_run();
      run_ = std::static_pointer_cast<SpokenRun>(job.run);
      const Setup& own = *run_->setup;
      Pacing pacing = own.pacing;
      pacing.is_live = run_->is_live;
      transcriber_ =
          std::make_unique<Transcriber>(*own.model, *own.stream, own.voices.begin(), own.settings, pacing);
    }
    try {
      const Cancellable until_flushed([this] { return !source_is_flushing(); });
      return transcriber_->push(job.samples, job.ends);
    } catch (const Error&) {
      if (!source_is_flushing()) throw;
      return std::nullopt;
    }
  }

  BufferPtr deliver(BufferPtr buffer, const BufferJob& job) override {
    const std::optional<Transcriber::Text> said = hear(job);
    if (!said) return nullptr;
    const std::shared_ptr<TextPad> text = text_pad();
    released_ = job.ends || run_->is_live || !text ? INT64_MAX : transcriber_->settled();
    if (text) write_subtitles(*text, said->finals, job);

    buffer = AudioFeed::attach(std::move(buffer), job, report(*said, job));
    // Upstream may have too few buffers of its own to wait for these.
    if (buffer && released_ < job.heard && buffer->pool != nullptr)
      buffer.reset(gst_buffer_copy_deep(buffer.get()));
    if (buffer) held_.push_back({std::move(buffer), job.heard});
    if (job.ends) transcriber_.reset();
    return next_finished();
  }

  /// A file's audio waits for its subtitles, so that a muxer gets both in step.
  BufferPtr next_finished() override {
    if (held_.empty() || held_.front().end > released_) return nullptr;
    BufferPtr buffer = std::move(held_.front().buffer);
    held_.pop_front();
    return buffer;
  }

  /// The events go in a window without length, at the time that the audio has reached.
  AudioResults report(const Transcriber::Text& said, const BufferJob& job) {
    const auto time_of = [&](int64_t sample) {
      return job.origin + job.speed * static_cast<double>(sample) / job.run->recipe->framing.rate;
    };
    AudioWindow window{.start = time_of(job.heard), .end = time_of(job.heard)};
    const auto add = [&](const char* type, const Segment& segment) {
      const auto [start, end] = std::minmax({time_of(segment.start), time_of(segment.end)});
      window.events.push_back({type, 0, start, end, segment.confidence, segment.text, segment.language});
      GST_DEBUG_OBJECT(element(), "%s has the tokens %s", type,
                       fmt::to_string(fmt::join(segment.tokens, " ")).c_str());
      post_event(sink_pad(), window.events.back(), window.start);
    };
    for (const Segment& segment : said.finals) add(kTranscript, segment);
    if (said.partial) add(kPartialTranscript, *said.partial);
    AudioResults results{.next = window.start};
    if (job.ends || !window.events.empty()) results.windows.push_back(std::move(window));
    return results;
  }

  void write_subtitles(TextPad& text, const std::vector<Segment>& finals, const BufferJob& job) const {
    const auto timestamp_of = [&](int64_t sample) {
      const GstClockTime ago = gst_util_uint64_scale_int_round(std::max<int64_t>(job.heard - sample, 0),
                                                               GST_SECOND, job.run->recipe->framing.rate);
      return job.until - std::min(ago, job.until);
    };
    if (!run_->is_live) {
      for (const Segment& cue : finals) text.add(cue.text, timestamp_of(cue.start), timestamp_of(cue.end));
    } else if (!finals.empty()) {
      std::string line = finals[0].text;
      for (const Segment& cue : std::span(finals).subspan(1)) line += " " + cue.text;
      const GstClockTime length = timestamp_of(finals.back().end) - timestamp_of(finals[0].start);
      text.add(line, job.until, job.until + std::clamp<GstClockTime>(length, GST_SECOND, kLongestLiveCue));
    }
    text.advance(timestamp_of(released_));
  }

  mutable std::mutex shared_mutex_;  ///< of the next two
  std::shared_ptr<const Setup> setup_;
  std::shared_ptr<TextPad> text_;

  // The source pad's task's.
  std::shared_ptr<SpokenRun> run_;
  std::unique_ptr<Transcriber> transcriber_;
  std::deque<Held> held_;
  int64_t released_ = 0;  ///< the buffers that end by this sample may leave
};

}  // namespace

extern const ElementType kTranscribe{
    .name = "sluicetranscribe",
    .type_name = "GstSluiceTranscribe",
    .title = "Sluice speech to text",
    .classification = "Filter/Analyzer/Audio",
    .description =
        "Turns speech into timed text with Whisper or wav2vec2: as events, and as subtitles on its text pad",
    .caps = [] { return mono_audio_caps("{F32LE,S16LE}"); },
    .properties = Transcribe::own_properties,
    .create = create<Transcribe>,
    .text_caps = text_caps,
};

}  // namespace sluice::gst
