#include "pipelines/process/chain.hpp"

#include <filesystem>

#include "core/base/cores.hpp"
#include "core/base/file.hpp"
#include "core/base/hash.hpp"
#include "core/base/parse.hpp"
#include "core/media/audio/audio_recipe.hpp"
#include "core/media/catalogue/resolve.hpp"
#include "core/media/results/stages.hpp"
#include "core/media/speech/recogniser.hpp"
#include "core/media/speech/voice.hpp"
#include "core/media/tracking/zones/zone_config.hpp"
#include "core/media/video/video_model.hpp"
#include "devices/registry.hpp"
#include "elements/drawing/annotate.hpp"
#include "elements/pictures/picture_file.hpp"
#include "elements/plugin/plugin.hpp"
#include "pipelines/library/properties.hpp"

namespace sluice::process {
namespace {

InferenceOptions options_of(Launch::Settings settings, unsigned users) {
  const std::string model = settings.extract("model").mapped();
  InferenceOptions options = parse_options(
      settings, static_cast<OptionUser>(users));  // NOLINT(clang-analyzer-optin.core.EnumCastOutOfRange)
  options.model = model;
  return options;
}

std::shared_ptr<const VideoModel> load_for_video(const Launch::Settings& settings) {
  const InferenceOptions options = options_of(settings, kAnalyserApi | kDetectElement | kClassifyElement);
  return std::make_shared<const VideoModel>(options, parse_task(options.task), open_device(options.device),
                                            read_picture);
}

}  // namespace

void Launch::begin(const std::string& factory, const std::string& name, Settings settings) {
  text_ += fmt::format(" {} name={}", factory, name);
  settings_[name] = std::move(settings);
}

void Launch::add(const std::string& factory, const std::string& name, Settings settings) {
  text_ += " !";
  begin(factory, name, std::move(settings));
}

void Launch::add_text(std::string_view text) { text_ += fmt::format(" ! {}", text); }

library::ElementPtr Launch::build() const {
  library::ElementPtr pipeline = library::parse_launch(text_);
  for (const auto& [name, settings] : settings_) {
    const library::ElementPtr element(gst_bin_get_by_name(GST_BIN(pipeline.get()), name.c_str()));
    for (const auto& [property, value] : settings) library::set_property(element.get(), property, value);
  }
  return pipeline;
}

Chain::Chain(const Analysis& analysis) : analysis_(analysis), pictures_at_once_(available_cores() + 1) {
  gst_init(nullptr, nullptr);
  require(sluice_register_elements(nullptr) != FALSE, "cannot register Sluice's elements");
  for (const ModelChoice& choice : analysis.models) add_model(choice);
  require(has_video() || (analysis.blur + analysis.keep).empty(), "blurring needs a model for pictures");
  require_given(stages_, split(analysis.blur, ","), "--blur");
  require_given(stages_, split(analysis.keep, ","), "--keep");
  if (analysis_.draw.empty()) analysis_.draw = (analysis.blur + analysis.keep).empty() ? "all" : "none";
  drawing::Style::parse(split(analysis_.draw, ","), {});
  if (analysis.track || !analysis.zones.empty()) add_tracking();

  Launch trial;
  for (const std::vector<Step>* steps : {&video_, &audio_}) {
    for (const auto& [factory, name, settings, uses_tracks] : *steps) {
      trial.begin("fakesrc", name + "source");
      trial.add(factory, name, settings);
      // A file counts by what it holds, wherever it lies.
      for (const auto& [property, value] : settings) {
        if (property != "model" && property != "description" && property != "labels-file" &&
            property != "gallery" && property != "vad")
          digest_ += fmt::format("{} {}={:?}\n", name, property, value);
      }
    }
  }
  std::ignore = trial.build();
  digest_ =
      sluice::digest(fmt::format("{}{:?}{:?}{:?}", digest_, analysis_.blur, analysis_.keep, analysis_.draw));
}

void Chain::add_model(const ModelChoice& choice) {
  Step step{{}, fmt::format("{}{}", kModelName, video_.size() + audio_.size() + 1), choice.settings};
  std::string name = choice.model;
  std::error_code ignored;
  if (const size_t at = name.rfind('@'); at != std::string::npos && name.find('/', at) == std::string::npos &&
                                         !std::filesystem::exists(name, ignored)) {
    require(at + 1 < name.size(), "{} names no class after its @", name);
    step.settings["object-class"] = name.substr(at + 1);
    name.resize(at);
  }
  step.settings["model"] = resolve_model(name);
  if (is_speech_model(step.settings["model"])) return add_speech_model(std::move(step));
  const Model model(step.settings["model"]);
  digest_ += model.source_digest();
  const auto description = step.settings.find("description");
  if (is_for_audio(model, description != step.settings.end() ? description->second : "")) {
    add_audio_model(std::move(step));
  } else {
    add_video_model(std::move(step));
  }
}

void Chain::add_video_model(Step step) {
  std::shared_ptr<const VideoModel> model = load_for_video(step.settings);
  const Analyser& analyser = *model->analyser;
  const Stage stage{step.name, true, analyser.classes()};
  require(model->subjects.classes.empty() || !stages_.empty(),
          "{} is to run on objects, but no --model before it finds any", step.settings["model"]);
  require_given(stages_, model->subjects.classes, "MODEL@CLASS");
  // A face that is blurred in error costs less than one that is missed.
  if (analyser.detects() && can_give(stage, split(analysis_.blur, ",")) && !analysis_.blur.empty()) {
    step.settings.emplace("threshold", fmt::format("{}", std::min(analyser.threshold(), 0.3F)));
    if (model->subjects.classes.empty()) step.settings.emplace("tiles", "auto");
    loaded_.push_back(load_for_video(step.settings));
  }
  if (analyser.detects()) classes_.add(stage.classes);
  detects_objects_ |= analyser.detects();
  describes_objects_ |= analyser.task() == Task::classify && !model->subjects.classes.empty();
  if (model->workload.ladder) pictures_at_once_ = available_cores() + 32;
  digest_ += analyser.description();
  for (const ClassName& named : stage.classes ? *stage.classes : std::vector<ClassName>())
    digest_ += named.label + "\n";
  if (step.settings.contains("labels-file")) digest_ += InputFile(step.settings["labels-file"]).digest();
  if (step.settings.contains("gallery")) {
    for (const auto& [path, file] : list_gallery(step.settings["gallery"]))
      digest_ += file.name + InputFile(path).digest();
  }
  step.uses_tracks = model->subjects.uses_tracks() || step.settings.contains("reclassify-interval");

  step.factory = std::string("sluice") + name_of(analyser.task());
  step.settings.erase("task");
  stages_.push_back(stage);
  video_.push_back(std::move(step));
  loaded_.push_back(std::move(model));
}

void Chain::add_audio_model(Step step) {
  const InferenceOptions options = options_of(step.settings, kAudioDetectElement);
  const AudioRecipe recipe = find_audio_recipe(Model(options.model), {.description = options.description,
                                                                      .labels_file = options.labels_file,
                                                                      .threshold = options.threshold,
                                                                      .classes = options.classes});
  const bool filters = recipe.task == AudioTask::filter;
  (filters ? filters_audio_ : detects_sounds_) = true;
  digest_ += recipe.toml + joined(recipe.scoring.labels);
  require(!recipe.is_chained || std::ranges::count(audio_, "sluiceinfer", &Step::factory) != 0,
          "{} takes the output of another model, which needs a --model before it", options.model);
  step.factory = filters                           ? "sluiceaudiofilter"
                 : recipe.task == AudioTask::infer ? "sluiceinfer"
                                                   : "sluiceaudiodetect";
  audio_.push_back(std::move(step));
}

void Chain::add_speech_model(Step step) {
  Launch::Settings given = step.settings;
  const std::shared_ptr<const Recogniser> model =
      open_recogniser(given["model"], open_device(given.contains("device") ? given["device"] : "cpu"),
                      parse_precision(given["precision"]));
  model->check({.language = given["language"] == "auto" ? "" : given["language"]});
  const auto [vad, warning] = choose_vad(given["vad"]);
  if (!warning.empty()) warnings_.push_back(warning);
  step.settings["vad"] = vad;
  digest_ += model->digest + load_voice_detection(vad, model->rate, open_device("cpu")).digest;
  detects_sounds_ = transcribes_ = true;
  step.factory = "sluicetranscribe";
  audio_.push_back(std::move(step));
  loaded_.push_back(model);
}

void Chain::add_tracking() {
  require(detects_objects_, "tracks, zones and the format mot need a detector among the models");
  // It comes last, so as to have any embeddings, unless a model before that follows tracks.
  Step tracker{"sluicetrack", "tracker"};
  if (!analysis_.blur.empty()) tracker.settings["coast"] = "1";
  video_.insert(std::ranges::find_if(video_, &Step::uses_tracks), tracker);
  if (analysis_.zones.empty()) return;
  for (const Zone& zone : read_zones(analysis_.zones)) require_given(stages_, zone.classes, zone.name);
  video_.push_back({"sluicezones", "zones", {{"zones", read_file(analysis_.zones, UINT32_MAX)}}});
}

void Chain::add_for_pictures(Launch& launch) const {
  for (auto [factory, name, settings, uses_tracks] : video_) {
    for (const char* of_video : {"inference-interval", "change-tolerance"}) settings.erase(of_video);
    if (name.starts_with(kModelName)) launch.add(factory, name, std::move(settings));
  }
}

void Chain::add_for_video(Launch& launch) const {
  for (const auto& [factory, name, settings, uses_tracks] : video_) launch.add(factory, name, settings);
}

void Chain::add_for_audio(Launch& launch) const {
  for (const auto& [factory, name, settings, uses_tracks] : audio_) {
    launch.add_text("audioconvert ! audioresample");
    launch.add(factory, name, settings);
  }
}

void Chain::add_overlay(Launch& launch, bool for_video) const {
  // What the detector misses for a moment stays hidden.
  if (for_video && !analysis_.blur.empty() && !analysis_.track && analysis_.zones.empty() && detects_objects_)
    launch.add("sluicetrack", "coaster", {{"threshold", "0"}, {"min-hits", "1"}, {"coast", "1"}});
  launch.add("sluiceoverlay", "overlay",
             {{"blur", analysis_.blur}, {"keep", analysis_.keep}, {"draw", analysis_.draw}});
}

}  // namespace sluice::process
