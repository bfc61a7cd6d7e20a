#include <algorithm>

#include "core/compiler/lowering/lowering.hpp"
#include "core/graph/ops/movement.hpp"

namespace sluice::passes {
namespace {

class Emitter {
 public:
  Emitter(const Lowering& lowering, const Target& target)
      : lowering_(lowering),
        graph_(lowering.graph),
        target_(target),
        storages_(graph_),
        views_(graph_),
        packings_(graph_) {}

  Program run() {
    for (const Terminal& input : graph_.inputs()) {
      const Type& type = graph_.type(input.value);
      const uint32_t storage = add_storage({Space::input, type.bytes(), program_.inputs.size()});
      views_[input.value].push_back({storage, type, {0, dense_strides(type.shape)}});
      program_.inputs.push_back(type);
    }
    for (const Node& node : graph_.nodes()) {
      label_ = node.label;
      switch (lowering_.role(node)) {
        case Role::compute: emit_compute(node); break;
        case Role::view: emit_view(node); break;
        case Role::copy: emit_operand_copies(node); break;
      }
    }
    for (const Terminal& output : graph_.outputs()) {
      const Node* producer = graph_.producer(output.value);
      label_ = producer != nullptr ? producer->label : "";
      const Ints order = plain_order(graph_.type(output.value).rank());
      const View view = view_for(output.value, {order}, order);
      // Results must outlast the caller's memory.
      const bool borrowed = program_.storages[view.storage].space == Space::input;
      program_.outputs.push_back(borrowed ? copy_of(view, order) : view);
    }
    return std::move(program_);
  }

 private:
  uint32_t add_storage(Storage storage) {
    program_.storages.push_back(std::move(storage));
    return static_cast<uint32_t>(program_.storages.size() - 1);
  }

  uint32_t add_constant(const Tensor& data) {
    return add_storage({Space::constant, data.type().bytes(), 0, data});
  }

  /// Makes the view that the producer of `value` writes.
  View allocate(ValueId value) {
    const Location& location = lowering_.locations[value];
    std::optional<uint32_t>& storage = storages_[location.owner];
    if (!storage) storage = add_storage({Space::arena, graph_.type(location.owner).bytes()});
    return views_[value].emplace_back(View{*storage, graph_.type(value), location.place});
  }

  void emit_copy(const View& from, const View& to) {
    if (from.type.count() == 0) return;
    const Op op = ops::Broadcast{from.shape()};
    const KernelChoice choice = target_.choose({op, std::vector<Operand>{{from.type}}, Types{to.type}});
    const bool reorders = !same_order(from.shape(), from.strides(), to.strides());
    program_.commands.push_back(
        {choice.kernel, reorders ? CommandKind::reorder : CommandKind::copy, label_, op, {from}, {to}});
  }

  View copy_of(const View& from, const Ints& order) {
    View to{add_storage({Space::arena, from.type.bytes()}), from.type, {0, strides_for(from.shape(), order)}};
    emit_copy(from, to);
    return to;
  }

  /// A view of `value` that `port` accepts. Each new layout is made once and shared. A constant is reordered
  /// at compile time, into the accepted order nearest to `order`.
  View view_for(ValueId value, const Port& port, const Ints& order) {
    const Shape& shape = graph_.shape(value);
    const Tensor& constant = graph_.constant(value);
    const Ints adapted = port.adapt(order);
    const Ints strides = strides_for(shape, adapted);
    std::vector<View>& views = views_[value];
    for (const View& view : views) {
      if (constant ? same_strides(shape, view.strides(), strides) : port.accepts(shape, view.strides()))
        return view;
    }
    if (!constant) return views.emplace_back(copy_of(views.front(), adapted));
    const bool plain = same_strides(shape, strides, dense_strides(shape));
    const Tensor data = plain ? constant : Op(ops::Transpose{adapted}).run({&constant, 1}).front();
    return views.emplace_back(View{add_constant(data), graph_.type(value), {0, strides}});
  }

  /// The axis order of `result`, for an operand that an elementwise loop reads in step with it.
  [[nodiscard]] Ints order_beside(ValueId value, const Port& port, const View& result) const {
    const size_t rank = graph_.type(value).rank();
    if (!port.dense_axes.empty() || rank > result.type.rank()) return plain_order(rank);
    Ints order;
    const auto added = static_cast<int64_t>(result.type.rank() - rank);
    for (const int64_t axis : order_of(result.shape(), result.strides())) {
      if (axis >= added) order.push_back(axis - added);
    }
    return order;
  }

  /// Weights that several commands pack alike, as in an unrolled loop, are stored once.
  View packed(ValueId value, const Tensor& data) {
    std::vector<uint32_t>& known = packings_[value];
    const auto same = std::ranges::find_if(
        known, [&](uint32_t storage) { return program_.storages[storage].data.bytes() == data.bytes(); });
    return {
        same != known.end() ? *same : known.emplace_back(add_constant(data)), graph_.type(value), {}, true};
  }

  void emit_compute(const Node& node) {
    Command command{lowering_.kernels[lowering_.index(node)].kernel, CommandKind::compute, node.label,
                    node.op};
    for (const ValueId output : node.outputs) command.outputs.push_back(allocate(output));
    const Types results = types_of(graph_, node.outputs);
    if (std::ranges::all_of(results, [](const Type& type) { return type.count() == 0; })) return;
    const std::vector<Operand> operands = graph_.operands(node.inputs);
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      const ValueId input = node.inputs[operand];
      const Port& port = lowering_.ports(node).inputs[operand];
      command.inputs.push_back(port.packed_bytes != 0
                                   ? packed(input, target_.pack({node.op, operands, results}, operand))
                                   : view_for(input, port, order_beside(input, port, command.outputs[0])));
    }
    program_.commands.push_back(std::move(command));
  }

  void emit_view(const Node& node) {
    const ValueId input = node.inputs[0];
    const Shape& shape = graph_.shape(input);
    const Ints plain = plain_order(shape.size());
    View view = view_for(input, {}, plain);
    // Aliasing may have left gaps that a reshape cannot span.
    if (!view_result(node.op, shape, view.place)) view = view_for(input, {plain}, plain);
    views_[node.outputs[0]].push_back(
        {view.storage, graph_.type(node.outputs[0]), view_result(node.op, shape, view.place).value()});
  }

  void emit_operand_copies(const Node& node) {
    const View result = allocate(node.outputs[0]);
    const std::vector<Placement> places = lowering_.destinations(node, result.place);
    for (size_t operand = 0; operand < places.size(); ++operand) {
      const ValueId input = node.inputs[operand];
      const View to{result.storage, graph_.type(input), places[operand]};
      const View from = view_for(input, {}, order_beside(input, {}, to));
      const bool in_place = from.storage == to.storage && from.place.offset == to.place.offset &&
                            same_strides(to.shape(), from.strides(), to.strides());
      if (!in_place) emit_copy(from, to);
    }
  }

  const Lowering& lowering_;
  const Graph& graph_;
  const Target& target_;
  Program program_;
  std::string label_;
  ValueMap<std::optional<uint32_t>> storages_;
  ValueMap<std::vector<View>> views_;  // every layout in which a value exists; the first is the original
  ValueMap<std::vector<uint32_t>> packings_;
};

}  // namespace

Program emit(const Lowering& lowering, const Target& target) { return Emitter(lowering, target).run(); }

}  // namespace sluice::passes
