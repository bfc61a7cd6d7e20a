#include "core/graph/graph.hpp"

#include <algorithm>

#include "core/base/archive.hpp"
#include "core/graph/ops/control.hpp"
#include "core/graph/ops/quantize.hpp"

namespace sluice {
namespace {

// Folding may grow constants by this much; a larger expansion is left to run time.
constexpr size_t kMaxFoldedGrowth = size_t{64} << 20U;

bool should_fold(const Op& op, const std::vector<Operand>& operands, const Types& results) {
  if (op.as<ops::Dequantize>() != nullptr && size_of(operands[0].type.element) == 1) return false;
  size_t budget = kMaxFoldedGrowth;
  for (const Operand& operand : operands) {
    if (!operand.constant) return false;
    budget += 4 * operand.type.bytes();  // room to widen 8-bit weights
  }
  return !operands.empty() && std::ranges::none_of(results, [&](const Type& type) {
    return type.is_static() && type.bytes() > budget;
  });
}

enum class Origin : uint8_t { input, constant, node };
constexpr Origin last_value(Origin /*tag*/) { return Origin::node; }

}  // namespace

const Graph::Entry& Graph::entry(ValueId value) const {
  require(static_cast<size_t>(value) < values_.size(), "a value is used before it is defined");
  return values_[static_cast<size_t>(value)];
}

ValueId Graph::append(Entry entry) {
  values_.push_back(std::move(entry));
  return static_cast<ValueId>(values_.size() - 1);
}

ValueId Graph::add_input(std::string name, Type type) {
  check_limits(type);
  const ValueId value = append({{std::move(type), {}}, {}});
  inputs_.push_back({std::move(name), value});
  return value;
}

ValueId Graph::add_constant(Tensor tensor) {
  require(static_cast<bool>(tensor), "a constant has no data");
  Type type = tensor.type();
  return append({{std::move(type), std::move(tensor)}, {}});
}

void Graph::add_output(std::string name, ValueId value) {
  static_cast<void>(entry(value));
  outputs_.push_back({std::move(name), value});
}

Values Graph::add_node(const Op& op, Values inputs) {
  const std::vector<Operand> known = operands(inputs);
  Types types = op.infer(known);
  Values results;
  // A loop may never end, and compiling must.
  if (should_fold(op, known, types) && ops::bodies_of(op).empty()) {
    std::vector<Tensor> data;
    for (const Operand& operand : known) data.push_back(operand.constant);
    for (Tensor& result : op.run(data)) results.push_back(add_constant(std::move(result)));
    return results;
  }
  const auto id = static_cast<NodeId>(nodes_.size());
  for (Type& type : types) results.push_back(append({{std::move(type), {}}, id}));
  nodes_.push_back({op, std::move(inputs), results, label_});
  return results;
}

std::vector<Operand> Graph::operands(const Values& values) const {
  std::vector<Operand> result;
  result.reserve(values.size());
  for (const ValueId value : values) result.push_back(operand(value));
  return result;
}

const Node* Graph::producer(ValueId value) const {
  const std::optional<NodeId>& id = entry(value).producer;
  return id ? &nodes_[static_cast<size_t>(*id)] : nullptr;
}

// Stored as the calls that built it, in order, so that loading gives every value its old id.
void save(Writer& writer, const Subgraph& graph) {
  writer.put(uint64_t{graph->value_count()});
  size_t next_input = 0;
  for (size_t index = 0; index < graph->value_count(); ++index) {
    const auto value = static_cast<ValueId>(index);
    if (const Node* node = graph->producer(value)) {
      if (node->outputs.front() == value) writer.put(Origin::node, node->label, node->op, node->inputs);
    } else if (graph->constant(value)) {
      writer.put(Origin::constant, graph->constant(value));
    } else {
      writer.put(Origin::input, graph->inputs()[next_input++].name, graph->type(value));
    }
  }
  writer.put(graph->outputs());
}

void load(Reader& reader, Subgraph& graph) {
  require(++reader.depth <= kMaxNesting + 1, "graphs are nested more than {} deep", kMaxNesting);
  auto built = std::make_shared<Graph>();
  for (const auto count = reader.get<uint64_t>(); built->value_count() < count;) {
    const auto origin = reader.get<Origin>();
    if (origin == Origin::constant) {
      built->add_constant(reader.get<Tensor>());
      continue;
    }
    auto name = reader.get<std::string>();
    if (origin == Origin::input) {
      built->add_input(std::move(name), reader.get<Type>());
    } else {
      built->set_label(std::move(name));
      const auto op = reader.get<Op>();
      built->add_node(op, reader.get<Values>());
    }
  }
  for (Terminal& output : reader.get<std::vector<Terminal>>())
    built->add_output(std::move(output.name), output.value);
  --reader.depth;
  graph = std::move(built);
}

}  // namespace sluice
