#include "core/media/audio/audio_recipe.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/import/model_folder.hpp"
#include "core/media/audio/chunk_check.hpp"
#include "core/media/audio/ports.hpp"
#include "core/media/decoders/decoder.hpp"
#include "core/media/descriptions/families.hpp"
#include "core/media/descriptions/hints.hpp"
#include "core/media/descriptions/labels/label_source.hpp"

namespace sluice {
namespace {

constexpr int kMaxRate = 384'000;
constexpr int kMaxSamples = 1 << 23;
constexpr double kMaxSeconds = 3600;

/// In the order of AudioTask.
constexpr std::array<std::string_view, 3> kTaskTables{"detect", "filter", "infer"};

std::string_view table_of(AudioTask task) { return kTaskTables.at(static_cast<size_t>(task)); }

std::string element_for(AudioTask task) {
  return fmt::format("sluice{}{}", task == AudioTask::infer ? "" : "audio", table_of(task));
}

std::optional<AudioTask> task_of(const Description& description) {
  for (const AudioTask task : {AudioTask::detect, AudioTask::filter, AudioTask::infer}) {
    if (!description.names_in(table_of(task)).empty()) return task;
  }
  return std::nullopt;
}

/// The features check their own keys.
void check_tables(const Description& description, AudioTask task) {
  using Keys = std::vector<std::string_view>;
  description.allow_only("", Keys{"family", "locale"});
  description.allow_only("audio",
                         Keys{"rate", "window", "hop", "context", "ends", "input", "shape", "source"});
  description.allow_only("infer", Keys{"output"});
  description.allow_only("state", Keys{"inputs", "outputs", "sequences"});
  description.allow_only("filter", Keys{"output", "delay"});
  description.allow_only(
      "detect", Keys{"output", "rows", "activation", "labels", "labels-file", "background", "threshold",
                     "hysteresis", "min-length", "min-gap", "padding", "tail"});
  const Keys tables{"", "audio", "features", "constants", "state", table_of(task)};
  for (const std::string& table : description.tables()) {
    if (std::ranges::find(tables, table) != tables.end()) continue;
    description.refuse(table + "." + description.names_in(table).at(0),
                       "is unknown; for audio the tables are [audio], [features], [constants], [state], and "
                       "one of [detect], [filter] and [infer]");
  }
}

int rate_of(Description description) { return description.integer("audio.rate", 0, 1, kMaxRate); }

/// Highest rate first.
std::vector<const Family*> fitting_families(const Signature& signature) {
  std::vector<const Family*> fitting;
  for (const Family& family : families()) {
    if (family.fits_audio(signature)) fitting.push_back(&family);
  }
  std::ranges::stable_sort(fitting, std::greater(),
                           [](const Family* family) { return rate_of(family->description()); });
  return fitting;
}

/// Works out one model's recipe.
class AudioRecipeFinder {
 public:
  AudioRecipeFinder(const Model& model, const AudioReading& reading)
      : model_(model),
        signature_(model.signature()),
        reading_(reading),
        path_(find_description(model.path(), reading.description)),
        description_(path_.empty() ? Description{} : Description::read(path_)) {}

  AudioRecipe find() {
    const Family* family = choose_family();
    if (!path_.empty()) note("the description is " + path_);
    const Description shipped = family != nullptr ? family->description() : Description{};
    // A family that says nothing of its outputs is a link of a chain.
    const AudioTask usual = family != nullptr ? AudioTask::infer : reading_.task.value_or(AudioTask::detect);
    recipe_.task = task_of(shipped).value_or(task_of(description_).value_or(usual));
    const Hints hints = read_hints(signature_, model_.path(), description_);
    if (family == nullptr && !description_.has("audio.rate") && !hints.settings.has("audio.rate"))
      refuse_unknown();
    const AudioTask described = recipe_.task;
    // Any model's outputs can be had as they are.
    if (reading_.task == AudioTask::infer) recipe_.task = AudioTask::infer;
    require(reading_.task.value_or(recipe_.task) == recipe_.task, "{} is for {}, not {}",
            family != nullptr ? model_.path() : path_, element_for(recipe_.task),
            element_for(reading_.task.value_or(recipe_.task)));
    check_tables(description_, described);
    description_.suggest(hints.settings);
    if (family != nullptr) {
      note(fmt::format("{} the shipped description \"{}\"{}",
                       path_.empty() ? "the description is" : "the rest is from", family->name,
                       description_.has("family") ? "" : ", which fits the model's inputs and outputs"));
      description_.suggest(shipped);
    }

    try {
      read_inputs();
      read_output_type();
      LabelSource labels(reading_.labels_file,
                         path_.substr(0, path_.find('/') == std::string::npos ? 0 : path_.rfind('/')),
                         hints.labels, recipe_.assumptions);
      if (recipe_.task == AudioTask::detect) read_scoring(labels);
      if (recipe_.task == AudioTask::filter) read_filter();
      if (recipe_.task == AudioTask::infer) list_raw_outputs();
      labels.check_file_use();
      if (recipe_.inputs.carries_sequences) note(check_chunks(model_, recipe_));
    } catch (const Misfit& misfit) {
      fail("{} does not fit {}: {}. The model has {}", path_.empty() ? "the shipped description" : path_,
           model_.path(), misfit.what(), ports());
    }
    if (family == nullptr && !description_.defaults_taken().empty())
      note("assumed " + joined(description_.defaults_taken(), "; "));
    if (recipe_.rates.empty()) recipe_.rates = {recipe_.framing.rate};
    if (recipe_.is_chained) recipe_.rates.clear();
    recipe_.toml = description_.to_toml();
    return std::move(recipe_);
  }

 private:
  void note(std::string sentence) { recipe_.assumptions.push_back(std::move(sentence)); }

  [[nodiscard]] std::string ports() const {
    return fmt::format("inputs {} and outputs {}", to_string(signature_.inputs),
                       to_string(signature_.outputs));
  }

  /// Null if the user's description must do. Those that fit one model differ in their rates.
  const Family* choose_family() {
    if (description_.has("family")) {
      const Family& named = named_family(description_);
      if (!named.description().has("audio.rate")) description_.refuse("family", "is for video, not audio");
      return &named;
    }
    const std::vector<const Family*> fitting = fitting_families(signature_);
    const bool is_fixed = description_.has("audio.rate");
    const int wanted = is_fixed ? rate_of(description_) : reading_.rate;
    const Family* chosen = fitting.empty() || is_fixed ? nullptr : fitting[0];
    for (const Family* family : fitting) {
      const int rate = rate_of(family->description());
      if (rate == wanted) chosen = family;
      if (!is_fixed && description_.names_in("audio").empty()) recipe_.rates.push_back(rate);
    }
    return chosen;
  }

  [[noreturn]] void refuse_unknown() const {
    const std::string_view table =
        recipe_.task == AudioTask::filter
            ? "[filter]\ndelay = 0           # samples by which the model's output lags\n"
            : "[detect]\nactivation = \"none\" # or \"sigmoid\", \"softmax\"\n# labels = [\"first\", "
              "\"second\"]\n";
    fail(R"({}: {} a model with {}
Describe it in {}, starting from this:

[audio]
rate = 16000
window = 16000      # new samples for each run

[features]
kind = "raw"        # or "stft", "log-mel", "mfcc", which have more keys

{}{})",
         model_.path(), path_.empty() ? "no shipped audio description fits" : "audio.rate is missing for",
         ports(), path_.empty() ? usual_description(model_.path()) : path_,
         signature_.inputs.size() > 1 + signature_.state.size()
             ? "[state]\ninputs = [\"NAME\"]   # zeros at first, then fed by\noutputs = [\"NAME\"]\n\n"
             : "",
         table);
  }

  void read_inputs() {
    Framing& framing = recipe_.framing;
    framing.rate = description_.integer("audio.rate", 0, 1, kMaxRate);
    if (!description_.has("audio.window")) throw Misfit("audio.window, in samples, is missing");
    const int window = description_.integer("audio.window", 0, 1, kMaxSamples);
    framing.window = window;
    framing.hop = description_.integer("audio.hop", window, 1, window);
    recipe_.is_chained =
        description_.has("audio.source") && description_.flag("audio.source", "samples", "tensors");
    framing.context = description_.integer("audio.context", recipe_.is_chained ? unfilled_values(window) : 0,
                                           0, kMaxSamples);
    framing.ends = description_.choice("audio.ends", {"zeros", "reflect"}, Ends::zeros);

    Specialisation& inputs = recipe_.inputs;
    inputs.real_ports = true;
    inputs.state = read_state(description_, signature_);
    inputs.carries_sequences = description_.flag("state.sequences", "restart", "continue");
    if (inputs.carries_sequences) require_no_overlap("a sequence that continues");
    recipe_.input = read_audio_input(description_, signature_, inputs.state);
    const Declared& audio = signature_.inputs[recipe_.input];
    recipe_.features = Features(description_, framing.rate, framing.span(), audio.type.shape);
    recipe_.input_type = {audio.quantisation ? Element::f32 : audio.type.element,
                          read_audio_shape(description_, audio, recipe_.features.shape(framing.span()))};
    for (size_t i = 0; i < signature_.inputs.size(); ++i) {
      const bool is_state = std::ranges::count(inputs.state, i, &StatePorts::input) != 0;
      inputs.inputs.push_back(i == recipe_.input
                                  ? InputBinding{recipe_.input_type.shape}
                                  : read_binding(description_, signature_.inputs[i], is_state));
    }
  }

  /// What a window leaves empty of a model's only input, where that has a size.
  [[nodiscard]] int unfilled_values(int window) const {
    if (signature_.inputs.size() != 1) return 0;
    Shape shape = signature_.inputs[0].type.shape;
    std::ranges::replace(shape, kDynamic, 1);
    return static_cast<int>(std::clamp<int64_t>(element_count(shape) - window, 0, kMaxSamples));
  }

  void list_raw_outputs() {
    for (size_t i = 0; i < signature_.outputs.size(); ++i) {
      if (std::ranges::count(recipe_.inputs.state, i, &StatePorts::output) == 0)
        recipe_.raw_outputs.emplace_back(i, signature_.outputs[i].name);
    }
    recipe_.scoring.pads_tail = false;
  }

  void require_no_overlap(std::string_view subject) const {
    if (recipe_.framing.hop != recipe_.framing.window)
      description_.refuse("audio.hop", fmt::format("must equal audio.window for {}", subject));
  }

  void read_output_type() {
    recipe_.output = read_output(description_, fmt::format("{}.output", table_of(recipe_.task)), signature_,
                                 recipe_.inputs.state);
    try {
      recipe_.output_type = model_.output_types(recipe_.inputs).at(recipe_.output);
    } catch (const NeedsValues&) {
      throw Misfit("its shapes depend on the values of its audio or its state");
    }
    if (!recipe_.output_type.is_static() || recipe_.output_type.count() == 0)
      throw Misfit(fmt::format("the output is {}, but needs a fixed size", to_string(recipe_.output_type)));
  }

  int64_t samples_in(std::string_view key) {
    return std::llround(description_.number(key, 0, 0, kMaxSeconds) * recipe_.framing.rate);
  }

  void read_scoring(LabelSource& labels) {
    Scoring& scoring = recipe_.scoring;
    const Type& type = recipe_.output_type;
    const int64_t rows = type.rank() <= 3 && type.rank() >= 2 ? type.count() / type.shape.back() : 1;
    scoring.rows = description_.integer("detect.rows", static_cast<int>(rows), 1, kMaxSamples);
    if (type.count() % scoring.rows != 0 || recipe_.framing.window % scoring.rows != 0) {
      throw Misfit(fmt::format("the output {} and a window of {} cannot both be split into detect.rows = {}",
                               to_string(type), recipe_.framing.window, scoring.rows));
    }
    if (scoring.rows > 1) require_no_overlap("an output with several rows of scores");
    scoring.activation =
        description_.choice("detect.activation", {"none", "sigmoid", "softmax"}, Scoring::Activation::none);
    scoring.labels = labels.labels(description_, "detect", static_cast<size_t>(type.count() / scoring.rows));
    std::ranges::replace(scoring.labels, std::string("{model}"), name_of_model(model_.path()));
    scoring.reported = scoring.has_events = select_classes(scoring.labels, reading_.classes);
    if (description_.has("detect.background")) {
      const Description::Texts names = description_.texts("detect.background");
      const std::vector<bool> background = in_context(description_.origin("detect.background"),
                                                      [&] { return select_classes(scoring.labels, names); });
      for (size_t i = 0; i < background.size(); ++i)
        scoring.has_events[i] = scoring.reported[i] && !background[i];
    }

    EventRules& rules = scoring.rules;
    rules.threshold = static_cast<float>(description_.number("detect.threshold", 0.5, 0, 1));
    if (reading_.threshold) {
      rules.threshold = *reading_.threshold;
      description_.settle("detect.threshold", rules.threshold);
    }
    // However low the threshold, a score near zero still ends an event.
    rules.release =
        std::max(rules.threshold - static_cast<float>(description_.number("detect.hysteresis", 0.15, 0, 1)),
                 std::min(rules.threshold, 0.01F));
    rules.min_length = samples_in("detect.min-length");
    rules.min_gap = samples_in("detect.min-gap");
    rules.padding = samples_in("detect.padding");
    scoring.pads_tail = !description_.flag("detect.tail", "pad", "drop");
  }

  void read_filter() {
    const Framing& framing = recipe_.framing;
    if (recipe_.is_chained) description_.refuse("audio.source", "must be samples for a filter");
    require_no_overlap("a filter; audio.context gives it earlier samples");
    recipe_.features.check_invertible(description_, framing.hop, framing.context);
    recipe_.delay = description_.integer("filter.delay", 0, 0, kMaxSamples);
    const int64_t count = recipe_.output_type.count();
    if (count != recipe_.input_type.count() && (recipe_.features.is_framed() || count != framing.window)) {
      throw Misfit(fmt::format("a filter's output is like its input {}, but this one is {}",
                               to_string(recipe_.input_type), to_string(recipe_.output_type)));
    }
  }

  const Model& model_;
  const Signature& signature_;
  const AudioReading& reading_;
  std::string path_;  // of the user's description; empty if there is none
  Description description_;
  AudioRecipe recipe_;
};

}  // namespace

std::vector<Tensor> AudioRecipe::feed(const Excerpt& excerpt, int64_t index) const {
  const Tensor values({Element::f32, input_type.shape});
  features.compute(excerpt.span_of(index, framing), values.as<float>());
  std::vector<Tensor> all(inputs.inputs.size());
  all[input] = values.cast(input_type.element);
  return all;
}

bool is_for_audio(const Model& model, const std::string& description_path) {
  const std::string path = find_description(model.path(), description_path);
  return describes_audio(path.empty() ? Description{} : Description::read(path), model.signature()) ||
         read_hints(model.signature(), model.path()).settings.has("audio.rate");
}

AudioRecipe find_audio_recipe(const Model& model, const AudioReading& reading) {
  return AudioRecipeFinder(model, reading).find();
}

}  // namespace sluice
