#include "core/media/options/inference_options.hpp"

#include <cstdint>

#include "core/base/error.hpp"
#include "core/base/parse.hpp"

namespace sluice {
namespace {

using Options = InferenceOptions;

constexpr unsigned kVideo = kDetectElement | kClassifyElement | kSegmentElement | kInferElement;
constexpr unsigned kAudio = kAudioDetectElement | kAudioFilterElement;
constexpr unsigned kMedia = kVideo | kAudio | kAnalyserApi;
constexpr unsigned kDetectors = kDetectElement | kAnalyserApi;

constexpr InferenceOption kTable[] = {
    {"task", kAnalyserApi, &Options::task,
     "detect, classify, segment, transform or infer. If unset, what the model is for"},
    {"description", kMedia | kTransformElement, &Options::description,
     "A TOML file that says how to feed the model and read its outputs. If unset: MODEL.toml beside the "
     "model, the model's own metadata, or a known family that fits"},
    {"labels-file", kMedia, &Options::labels_file,
     "A text file with one class name a line, to replace the model's own"},
    {"device", kMedia | kTranscribeElement | kTransformElement | kModelApi, &Options::device,
     "Where to run: a name from `sluice devices`, auto, or a list in order of preference"},
    {"precision", kMedia | kTransformElement | kModelApi, &Options::precision,
     "The arithmetic to use, if the device has it: f32, bf16, f16 or int8. If unset, what the model file "
     "says"},
    {"threads", kAnalyserApi | kModelApi, &Options::threads, "The most cores that one run uses; 0 for all", 0,
     4096},
    {"batch-size", kMedia, &Options::batch_size,
     "Pictures to run at once, gathered from all streams that share the model. With 0, a GPU takes whatever "
     "is waiting, and the CPU takes one",
     0, 256},
    {"batch-timeout", kMedia, &Options::batch_timeout,
     "With a batch-size, milliseconds a picture waits for its batch to fill before it is run alone", 0,
     60000},

    {"input-size", kVideo | kAnalyserApi, &Options::input_size,
     "The size at which the model runs, if its graph allows: WIDTHxHEIGHT such as 640x384, or one number for "
     "both. If unset, the description's or the model's own"},
    {"inference-interval", kVideo, &Options::inference_interval,
     "Run on every Nth frame; the others pass, marked as not inferred", 1, INT32_MAX},
    {"object-class", kVideo | kAnalyserApi, &Options::object_class,
     "Labels or class numbers, separated by commas: run on each such object found upstream instead of on the "
     "whole frame"},
    {"reclassify-interval", kVideo, &Options::reclassify_interval,
     "With object-class: run on a tracked object every Nth frame and reuse its results in between; 0 runs "
     "once for each track",
     0, INT32_MAX},
    {"change-tolerance", kVideo | kAnalyserApi, &Options::change_tolerance,
     "For a fixed camera on the CPU, compute only what changed: off, auto, or the relative change that each "
     "layer ignores, such as 0.05"},

    {"threshold", kDetectors, &Options::threshold,
     "The least confidence to keep; -1 takes it from the model's description"},
    {"iou-threshold", kDetectors, &Options::iou_threshold,
     "Of two boxes of one class that overlap more than this, keep only the better; -1 takes it from the "
     "model's description"},
    {"classes", kDetectors, &Options::classes,
     "Labels or class numbers to keep, separated by commas. If unset, all"},
    {"tiles", kDetectors, &Options::tiles,
     "To find small objects, also run on overlapping tiles: COLUMNSxROWS such as 3x2, one number for both, "
     "up to 16 a side; or auto for tiles of about the model's own size"},
    {"tile-overlap", kDetectors, &Options::tile_overlap, "The share of a tile that its neighbour also covers",
     0.05, 0.75},
    {"class-thresholds", kDetectors, &Options::class_thresholds,
     "In place of threshold for some classes, such as person=0.5,car=0.7"},
    {"min-size", kDetectors, &Options::min_size,
     "Drop narrower or lower boxes: WIDTHxHEIGHT or one number for both, in pixels, or under 1 for a share "
     "of the picture"},
    {"max-size", kDetectors, &Options::max_size,
     "Drop wider or higher boxes; written as min-size is, and 0 sets no limit"},
    {"ignore", kDetectors, &Options::ignore,
     "Drop objects whose centre is in one of these polygons: \"x,y x,y x,y; ...\", from 0 to 1 or in the "
     "first frame's pixels, with up to 10,000 points"},

    {"threshold", kClassifyElement, &Options::threshold,
     "The least confidence of a label or text to keep; -1 takes it from the model's description"},
    {"top", kClassifyElement | kAnalyserApi, &Options::top,
     "How many of the best labels to keep; 0 takes it from the model's description", 0, INT32_MAX},
    {"gallery", kClassifyElement | kAnalyserApi, &Options::gallery,
     "A folder of NAME/*.jpg. Each embedding is matched with those pictures, and the attribute identity says "
     "who it is, or unknown. Changes to the folder are picked up"},
    {"match-threshold", kClassifyElement | kAnalyserApi, &Options::match_threshold,
     "The least cosine at which two embeddings are of the same identity; -1 takes it from the model's "
     "description"},
    {"remember", kClassifyElement | kAnalyserApi, &Options::remember,
     "Seconds for which whoever matches nobody is remembered under a number, for all streams of the process "
     "that have the same model and gallery; 0 for not at all",
     0, INT32_MAX},
    {"votes", kClassifyElement, &Options::votes,
     "Readings of a tracked object's text vote, and each counts half after this many more; 0 gives each "
     "frame's own reading",
     0, INT32_MAX},
    {"smoothing", kClassifyElement, &Options::smoothing,
     "How strongly a tracked object's keypoints are steadied, from 0 to 1; -1 takes it from the model's "
     "description"},

    {"input-size", kTransformElement, &Options::input_size,
     "The size of the largest tile, or that to which frames are resized, if the model's graph allows: "
     "WIDTHxHEIGHT, or one number for both. If unset, the description's or the model's own"},

    {"alpha", kSegmentElement, &Options::alpha,
     "Labels or class numbers, separated by commas: make these opaque and all else transparent. The video "
     "must have an alpha channel: put videoconvert in front"},
    {"threshold", kSegmentElement, &Options::threshold,
     "For a model with one plane, the least probability of the foreground; -1 takes it from the model's "
     "description"},

    {"precision", kTranscribeElement, &Options::precision,
     "f32, which is the default; int8, for 8-bit weights on any device; or bf16 or f16, if the device has "
     "it"},
    {"gap-tolerance", kAudio | kInferElement | kTranscribeElement, &Options::gap_tolerance,
     "Milliseconds by which an audio timestamp may differ from the end of the buffer before. More is a gap, "
     "after "
     "which the model starts afresh",
     1, INT32_MAX},
    {"scale-factor", kAudio, &Options::scale_factor,
     "On device lowpower, the integer that stands for 1 in the model's audio input; 0 to have it chosen", 0,
     1e20},
    {"threshold", kAudioDetectElement, &Options::threshold,
     "The score that starts an event; -1 takes it from the model's description"},
    {"classes", kAudioDetectElement, &Options::classes,
     "Labels or class numbers to report, separated by commas. If unset, all"},
};

template <class Number>
Number number_for(const InferenceOption& option, std::string_view text) {
  const std::optional<Number> value = parse_number<Number>(trimmed(text));
  if (value && *value >= option.least && *value <= option.most) return *value;
  fail(Cause::bad_setting, "{} must be a {}number from {} to {}, not \"{}\"", option.name,
       std::is_integral_v<Number> ? "whole " : "", option.least, option.most, trimmed(text));
}

}  // namespace

void InferenceOption::set(InferenceOptions& options, const std::string& text) const {
  if (const auto* plain = std::get_if<Text>(&field)) options.*(*plain) = text;
  if (const auto* list = std::get_if<List>(&field)) options.*(*list) = split(text, ",");
  if (const auto* count = std::get_if<Count>(&field)) options.*(*count) = number_for<unsigned>(*this, text);
  if (const auto* number = std::get_if<Number>(&field)) options.*(*number) = number_for<double>(*this, text);
  if (const auto* share = std::get_if<Share>(&field);
      share != nullptr && parse_number<double>(trimmed(text)) != -1)
    options.*(*share) = static_cast<float>(number_for<double>(*this, text));
}

std::span<const InferenceOption> inference_options() { return kTable; }

InferenceOptions parse_options(const std::map<std::string, std::string>& given, OptionUser user) {
  InferenceOptions options;
  std::vector<std::string> known;
  for (const InferenceOption& option : kTable) {
    if ((option.users & user) == 0) continue;
    known.emplace_back(option.name);
    if (given.contains(option.name)) option.set(options, given.at(option.name));
  }
  for (const auto& [name, value] : given) {
    if (std::ranges::count(known, name) == 0)
      fail(Cause::bad_setting, "there is no option \"{}\": there are {}", name, joined(known));
  }
  return options;
}

}  // namespace sluice
