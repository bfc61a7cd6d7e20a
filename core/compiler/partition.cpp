#include "core/compiler/partition.hpp"

#include <algorithm>
#include <map>

#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/movement.hpp"

namespace sluice::passes {
namespace {

/// Stages run in order: even ones on the device, odd ones on the fallback device, and last the host's.
using Stage = uint32_t;
constexpr Stage kHostStage = UINT32_MAX;

Place place_of(Stage stage) {
  return stage == kHostStage ? Place::host : stage % 2 == 0 ? Place::device : Place::fallback;
}

class Partitioner {
 public:
  Partitioner(const Graph& graph, const Target& target) : graph_(graph), live_out_(graph), slots_(graph) {
    const std::vector<std::optional<Place>> places = find_places(target);
    stages_ = earliest_stages(places, 0);
    if (!result_.refusals.empty()) {
      // Starting on the fallback device saves a part when the refused ops come first on the longest path.
      ValueMap<Stage> other = earliest_stages(places, 1);
      if (members(other).size() < members(stages_).size()) stages_ = std::move(other);
    }
    for (const Terminal& input : graph.inputs()) slots_[input.value] = next_slot_++;
  }

  Partitioning run() {
    Members parts = members(stages_);
    // A program copies out the results that are inputs or constants, so there is always one.
    if (parts.empty() || parts.begin()->first == kHostStage) parts[0];
    for (const Node& node : graph_.nodes()) {
      for (const ValueId input : node.inputs) {
        if (graph_.producer(input) != nullptr && stages_[input] != stages_[node.outputs.front()])
          live_out_[input] = true;
      }
    }
    for (const Terminal& output : graph_.outputs()) live_out_[output.value] = true;

    std::map<Stage, Values> results;
    for (const ValueId value : values_of(graph_)) {
      if (!live_out_[value]) continue;
      results[graph_.producer(value) != nullptr ? stages_[value] : parts.begin()->first].push_back(value);
    }
    for (const auto& [stage, nodes] : parts) result_.parts.push_back(extract(stage, nodes, results[stage]));
    for (const Terminal& output : graph_.outputs()) result_.output_slots.push_back(slots_[output.value]);
    return std::move(result_);
  }

 private:
  using Members = std::map<Stage, std::vector<const Node*>>;

  /// For each node; nothing for one that only moves data, and so stays with its operands.
  std::vector<std::optional<Place>> find_places(const Target& target) {
    std::vector<std::optional<Place>> places;
    ValueMap<bool> on_host(graph_);
    for (const Node& node : graph_.nodes()) {
      const Types results = types_of(graph_, node.outputs);
      if (std::ranges::any_of(node.inputs, [&](ValueId v) { return on_host[v]; }) ||
          !std::ranges::all_of(results, &Type::is_static)) {
        for (const ValueId output : node.outputs) on_host[output] = true;
        places.emplace_back(Place::host);
      } else if (is_view_op(node.op) || node.op.as<ops::Concat>() != nullptr) {
        places.emplace_back();
      } else {
        std::string reason =
            target.fallback ? target.choose({node.op, graph_.operands(node.inputs), results}).refusal : "";
        places.emplace_back(reason.empty() ? Place::device : Place::fallback);
        if (!reason.empty())
          result_.refusals.push_back({std::string(node.op.name()), node.label, std::move(reason)});
      }
    }
    return places;
  }

  [[nodiscard]] ValueMap<Stage> earliest_stages(const std::vector<std::optional<Place>>& places,
                                                Stage first) const {
    ValueMap<Stage> stages(graph_, first);
    auto place = places.begin();
    for (const Node& node : graph_.nodes()) {
      Stage stage = *place == Place::host ? kHostStage : first;
      for (const ValueId input : node.inputs) stage = std::max(stage, stages[input]);
      if (*place && **place != place_of(stage)) ++stage;
      for (const ValueId output : node.outputs) stages[output] = stage;
      ++place;
    }
    return stages;
  }

  [[nodiscard]] Members members(const ValueMap<Stage>& stages) const {
    Members found;
    for (const Node& node : graph_.nodes()) found[stages[node.outputs.front()]].push_back(&node);
    return found;
  }

  Part extract(Stage stage, const std::vector<const Node*>& nodes, const Values& results) {
    Part part{{}, place_of(stage)};
    Copier copier(graph_, part.graph);
    const auto admit = [&](ValueId value) {
      if (copier.has(value) || graph_.constant(value)) return;
      copier.set(value, part.graph.add_input({}, graph_.type(value)));
      part.input_slots.push_back(slots_[value]);
    };
    for (const Node* node : nodes) {
      for (const ValueId input : node->inputs) admit(input);
      copier.copy_node(*node);
    }
    for (const ValueId value : results) {
      admit(value);
      part.graph.add_output({}, copier.lookup(value));
      slots_[value] = next_slot_++;
    }
    return part;
  }

  const Graph& graph_;
  Partitioning result_;
  ValueMap<Stage> stages_;
  ValueMap<bool> live_out_;  // wanted outside its own part
  ValueMap<uint32_t> slots_;
  uint32_t next_slot_ = 0;
};

}  // namespace

Partitioning partition(const Graph& graph, const Target& target) { return Partitioner(graph, target).run(); }

}  // namespace sluice::passes
