#include "core/passes/partition.hpp"

#include <algorithm>

#include "core/passes/rewrite.hpp"

namespace sluice::passes {
namespace {

class Partitioner {
 public:
  explicit Partitioner(const Graph& graph) : graph_(graph), on_host_(graph), leaves_(graph), slots_(graph) {
    for (const Node& node : graph.nodes()) {
      const bool host =
          std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId v) { return on_host_[v]; }) ||
          std::any_of(node.outputs.begin(), node.outputs.end(),
                      [&](ValueId v) { return !graph.type(v).is_static(); });
      for (const ValueId output : node.outputs) on_host_[output] = host;
      for (const ValueId input : node.inputs) {
        leaves_[input] |= host && !on_host_[input] && graph.producer(input) != nullptr;
      }
      needs_host_ |= host;
    }
    for (const Terminal& output : graph.outputs()) leaves_[output.value] = true;
    for (const Terminal& input : graph.inputs()) slots_[input.value] = next_slot_++;
  }

  Partitioning run() {
    Partitioning result;
    result.parts.push_back(extract(false));
    if (needs_host_) result.parts.push_back(extract(true));
    for (const Terminal& output : graph_.outputs()) result.output_slots.push_back(slots_[output.value]);
    return result;
  }

 private:
  Part extract(bool host) {
    Part part{{}, host};
    Copier copier(graph_, part.graph);
    const auto admit = [&](ValueId value) {
      if (copier.has(value) || graph_.constant(value)) return;
      copier.set(value, part.graph.add_input({}, graph_.type(value)));
      part.input_slots.push_back(slots_[value]);
    };
    for (const Node& node : graph_.nodes()) {
      if (on_host_[node.outputs.front()] != host) continue;
      for (const ValueId input : node.inputs) admit(input);
      copier.copy_node(node);
    }
    for (size_t index = 0; index < graph_.value_count(); ++index) {
      const auto value = static_cast<ValueId>(index);
      if (!leaves_[value] || on_host_[value] != host) continue;
      admit(value);
      part.graph.add_output({}, copier.image(value));
      slots_[value] = next_slot_++;
    }
    return part;
  }

  const Graph& graph_;
  ValueMap<bool> on_host_;
  ValueMap<bool> leaves_;  // wanted outside its own part
  ValueMap<uint32_t> slots_;
  uint32_t next_slot_ = 0;
  bool needs_host_ = false;
};

}  // namespace

Partitioning partition(const Graph& graph) { return Partitioner(graph).run(); }

}  // namespace sluice::passes
