#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "core/media/results/results.hpp"
#include "pipelines/run/elements.hpp"

namespace sluice::run {

/// Finds the mistakes in cameras' settings that only their elements can see, without contacting or writing
/// anything. Settings that cameras share are tried once. The latest models stay loaded while it lives.
class Trials {
 public:
  /// `on_device` is given a stage's `device` before its model loads, and may fail.
  explicit Trials(std::function<void(const std::string&)> on_device) : on_device_(std::move(on_device)) {}

  /// Fails with the place in the file, and the cause.
  void check(const CameraConfig& camera);
  /// The same, for its stages and outputs alone.
  void check_stages(const CameraConfig& camera);

 private:
  void check_output(const ElementConfig& output);
  /// What the stage can add to a frame, if anything.
  std::optional<Stage> try_stage(const ElementConfig& stage);

  std::function<void(const std::string&)> on_device_;
  std::set<ElementConfig> outputs_;
  std::map<ElementConfig, std::optional<Stage>> stages_;
  std::deque<std::unique_ptr<PipelineHost>> loaded_;
};

}  // namespace sluice::run
