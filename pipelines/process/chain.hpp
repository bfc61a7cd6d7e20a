#pragma once

#include <algorithm>
#include <memory>

#include "pipelines/library/host.hpp"
#include "pipelines/process/classes.hpp"
#include "pipelines/process/process.hpp"

namespace sluice::process {

/// A launch line in the making. Settings are kept apart from its text, so that no user's text is parsed.
class Launch {
 public:
  using Settings = std::map<std::string, std::string>;

  /// Begins another branch.
  void begin(const std::string& factory, const std::string& name, Settings settings = {});
  void add(const std::string& factory, const std::string& name, Settings settings = {});
  /// Links what is written out: elements with their settings, caps, or the name of an element.
  void add_text(std::string_view text);
  [[nodiscard]] library::ElementPtr build() const;

 private:
  std::string text_;
  std::map<std::string, Settings> settings_;  ///< by name
};

/// An analysis, checked and with its models loaded, as elements.
class Chain {
 public:
  /// Fails on all that would fail every input.
  explicit Chain(const Analysis& analysis);

  [[nodiscard]] bool has_video() const { return !video_.empty(); }
  [[nodiscard]] bool has_audio() const { return !audio_.empty(); }
  [[nodiscard]] bool detects_objects() const { return detects_objects_; }
  [[nodiscard]] bool describes_objects() const { return describes_objects_; }
  [[nodiscard]] bool detects_sounds() const { return detects_sounds_; }
  [[nodiscard]] bool transcribes() const { return transcribes_; }
  [[nodiscard]] bool filters_audio() const { return filters_audio_; }
  [[nodiscard]] bool only_transforms() const {
    return !has_audio() &&
           std::ranges::count(video_, "sluicetransform", &Step::factory) == std::ssize(video_);
  }
  /// Sentences for the user.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  [[nodiscard]] const ClassTable& classes() const { return classes_; }
  /// How many pictures keep the devices busy.
  [[nodiscard]] unsigned pictures_at_once() const { return pictures_at_once_; }
  /// Changes with anything that the outputs depend on.
  [[nodiscard]] const std::string& digest() const { return digest_; }

  /// For pictures that have nothing to do with each other.
  void add_for_pictures(Launch& launch) const;
  void add_for_video(Launch& launch) const;
  void add_for_audio(Launch& launch) const;
  void add_overlay(Launch& launch, bool for_video) const;

 private:
  struct Step {
    std::string factory;
    std::string name;
    Launch::Settings settings;
    bool uses_tracks = false;
  };

  void add_model(const ModelChoice& choice);
  void add_video_model(Step step);
  void add_audio_model(Step step);
  void add_speech_model(Step step);
  void add_tracking();

  Analysis analysis_;
  std::vector<Step> video_;
  std::vector<Step> audio_;
  std::vector<Stage> stages_;
  std::vector<std::shared_ptr<const void>> loaded_;  ///< so that each input's elements find them compiled
  ClassTable classes_;
  bool detects_objects_ = false;
  bool describes_objects_ = false;
  bool detects_sounds_ = false;
  bool transcribes_ = false;
  bool filters_audio_ = false;
  unsigned pictures_at_once_ = 0;
  std::string digest_;
  std::vector<std::string> warnings_;
};

/// The elements of models have names that begin so.
inline constexpr std::string_view kModelName = "model";

}  // namespace sluice::process
