#pragma once

// The one table of inference options. The elements' properties, and so the site file's keys, and the C++
// API's options are made from it. A new option is a field here, a row in the table, and its use.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace sluice {

/// How a user wants a model run. The initial values are the defaults, and the table says what each means.
struct InferenceOptions {
  std::string model;  ///< not in the table: the API takes it as an argument, and an element may swap it
  std::string task;
  std::string description;
  std::string labels_file;
  std::string device = "cpu";
  std::string precision;
  unsigned threads = 0;
  unsigned batch_size = 0;  ///< 0 leaves it to the device
  unsigned batch_timeout = 40;
  std::optional<float> threshold;
  std::vector<std::string> classes;

  // Video.
  std::string input_size;
  unsigned inference_interval = 1;
  std::vector<std::string> object_class;
  unsigned reclassify_interval = 1;
  std::string change_tolerance = "off";
  std::optional<float> iou_threshold;
  std::string tiles;
  double tile_overlap = 0.2;
  std::string class_thresholds;
  std::string min_size;
  std::string max_size;
  std::string ignore;
  unsigned top = 0;
  std::vector<std::string> alpha;
  std::string gallery;
  std::optional<float> match_threshold;
  unsigned remember = 0;
  unsigned votes = 25;
  std::optional<float> smoothing;

  // Audio.
  unsigned gap_tolerance = 20;
  double scale_factor = 0;
};

/// Who takes an option: an inference element, or a class of the C++ API. Each is one bit.
enum OptionUser : unsigned {
  kDetectElement = 1U << 0U,
  kClassifyElement = 1U << 1U,
  kSegmentElement = 1U << 2U,
  kInferElement = 1U << 3U,
  kAudioDetectElement = 1U << 4U,
  kAudioFilterElement = 1U << 5U,
  kAnalyserApi = 1U << 6U,
  kModelApi = 1U << 7U,
  kTransformElement = 1U << 8U,
  kTranscribeElement = 1U << 9U,
};

/// A row of the table.
struct InferenceOption {
  using Text = std::string InferenceOptions::*;
  using List = std::vector<std::string> InferenceOptions::*;  ///< written with commas
  using Count = unsigned InferenceOptions::*;
  using Number = double InferenceOptions::*;
  using Share = std::optional<float> InferenceOptions::*;  ///< from 0 to 1, or -1 to leave it to the model

  const char* name;
  unsigned users;  ///< OptionUser's bits
  std::variant<Text, List, Count, Number, Share> field;
  const char* help;
  double least = 0;  ///< of a number
  double most = 1;

  /// Fails if the text is not a value of this option.
  void set(InferenceOptions& options, const std::string& text) const;
};

/// A name has several rows where its meaning differs between users.
std::span<const InferenceOption> inference_options();

/// From names and values. Fails on a name that `user` does not take, and on a bad value.
InferenceOptions parse_options(const std::map<std::string, std::string>& given, OptionUser user);

}  // namespace sluice
