#pragma once

#include <functional>

#include "core/program/options.hpp"
#include "core/runtime/device.hpp"
#include "devices/lowpower/passes/layers.hpp"

namespace sluice::lowpower {

/// Runs a float graph, and what was made of it, on examples or else on generated signals.
class Trials {
 public:
  /// Generated signals reach each input's entry in `peaks`.
  Trials(const Graph& graph, std::span<const StatePorts> state, const std::vector<Example>& examples,
         const ValueMap<float>& peaks);

  /// "96 generated signals"
  [[nodiscard]] std::string describe() const;

  /// Gives each value of f32 whose peak is 0 the one that it should hold, with room for more than was seen.
  void observe(const std::shared_ptr<Device>& cpu, ValueMap<float>& peaks);

  /// After `observe`: the relative error of the worst output, at the 90th percentile of the groups of runs.
  [[nodiscard]] double error_of(const Graph& converted, const std::shared_ptr<Device>& device) const;

 private:
  using Inputs = std::vector<Tensor>;
  struct Run {
    Inputs inputs;
    bool afresh = false;
    size_t group = 0;  ///< errors and peaks are measured over groups of consecutive runs
    std::vector<Tensor> expected;
  };

  void generate(const ValueMap<float>& peaks);
  /// `example` must outlast this.
  void add(const Example& example);
  void replay(const Graph& graph, const std::shared_ptr<Device>& device,
              const std::function<void(size_t run, Tensors outputs)>& visit) const;

  const Graph& graph_;
  std::vector<StatePorts> state_;
  std::vector<Example> generated_;
  std::vector<Run> runs_;
};

}  // namespace sluice::lowpower
