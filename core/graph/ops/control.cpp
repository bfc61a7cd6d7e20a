#include "core/graph/ops/control.hpp"

#include <algorithm>

#include "core/base/cancel.hpp"
#include "core/graph/interpret.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

// A device without loops gets this many nodes for one.
constexpr int64_t kMaxUnrolledNodes = 50'000;

void require_one(const Type& type, Element element, std::string_view what) {
  if (type.element != element || !type.is_static() || type.count() != 1)
    fail("{} must be one {} but is {}", what, name_of(element), to_string(type));
}

bool is_true(const Tensor& flag) { return flag.as<uint8_t>()[0] != 0; }

const Type& result_type(const Graph& body, size_t result) {
  require(result < body.outputs().size(), "the body has no result {}", result);
  return body.type(body.outputs()[result].value);
}

void require_fits(const Type& given, const Graph& body, size_t input) {
  const Type& declared = body.type(body.inputs()[input].value);
  if (given.element != declared.element || !std::ranges::equal(given.shape, declared.shape, may_equal))
    fail("input {} of the body is {} but gets {}", input, to_string(declared), to_string(given));
}

Type slice_type(const Slicing& slicing, Type whole) {
  slicing.check();
  whole.shape[require_axis(slicing.axis, whole)] = slicing.size;
  return whole;
}

Tensor take_slice(const Slicing& slicing, const Tensor& whole, int64_t iteration) {
  Tensor part(slice_type(slicing, whole.type()));
  const int64_t start = slicing.start(whole.shape()[slicing.axis], iteration);
  copy_slices(whole, slicing.axis, counting(start, start + slicing.size), part);
  return part;
}

/// Zeros, with no elements along the axes whose size only an iteration could have told.
Tensor empty_result(Type type) {
  std::ranges::replace(type.shape, kDynamic, 0);
  return Tensor(std::move(type));
}

/// The values of one output, one for each iteration.
class Collector {
 public:
  explicit Collector(const LoopOutput& output) : output_(output) {}

  void add(const Tensor& value) {
    if (output_.collect == Collect::last) {
      values_ = {value};
      return;
    }
    // Counting the handles too bounds a loop that joins empty tensors without end.
    bytes_ += static_cast<int64_t>(value.type().bytes() + kAlignment + sizeof value);
    require(bytes_ <= kMaxTensorBytes, "the values that a loop joins are over the limit of 4 GiB");
    values_.push_back(value);
  }

  [[nodiscard]] Tensor finish() {
    if (output_.collect == Collect::last) return values_.front();
    if (output_.collect == Collect::joined_backwards) std::ranges::reverse(values_);
    return Op(Concat{output_.axis}).run(values_).front();
  }

 private:
  LoopOutput output_;
  std::vector<Tensor> values_;
  int64_t bytes_ = 0;
};

Tensor after_no_iteration(const Loop& loop, const LoopOutput& output, Tensors operands) {
  if (const auto initial = loop.initial_of(output)) return operands[Loop::kControls + *initial];
  Type type = result_type(*loop.body, output.from);
  if (output.collect != Collect::last) type.shape[output.axis] = 0;
  return empty_result(std::move(type));
}

}  // namespace

void Slicing::check() const {
  const auto sane = [](int64_t number) { return number >= -kMaxExtent && number <= kMaxExtent; };
  require(sane(first) && sane(step) && sane(size) && step != 0 && size > 0 && count >= 0,
          "cannot take slices of {} from {} in steps of {}", size, first, step);
}

int64_t Slicing::slices(int64_t extent) const {
  const int64_t begin = start(extent, 0);
  if (begin < 0 || begin + size > extent) return 0;
  return std::min(count, (step > 0 ? (extent - size - begin) / step : begin / -step) + 1);
}

std::optional<int64_t> Loop::max_iterations(Operands operands) const {
  if (!operands[0].constant || !operands[1].constant) return std::nullopt;
  const int64_t trips = operands[0].constant.as<int64_t>()[0];
  int64_t iterations = !is_true(operands[1].constant) ? 0
                       : trips == -1                  ? INT64_MAX
                                                      : std::max<int64_t>(trips, 0);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].feed != Feed::sliced) continue;
    const int64_t extent = operands[kControls + i].type.shape[inputs[i].slicing.axis];
    if (extent == kDynamic) return std::nullopt;
    iterations = std::min(iterations, inputs[i].slicing.slices(extent));
  }
  return iterations;
}

std::optional<int64_t> Loop::known_iterations(Operands operands) const {
  const std::optional<int64_t> iterations = max_iterations(operands);
  return iterations == INT64_MAX || (condition && iterations > 1) ? std::nullopt : iterations;
}

std::optional<size_t> Loop::initial_of(const LoopOutput& output) const {
  for (size_t i = 0; output.collect == Collect::last && i < inputs.size(); ++i) {
    if (inputs[i].feed == Feed::carried && inputs[i].from == output.from) return i;
  }
  return std::nullopt;
}

Types Loop::infer(Operands operands) const {
  require(body && body->inputs().size() == inputs.size() && !outputs.empty(),
          "a loop does not match its body");
  require_operands(operands, kControls + inputs.size());
  require_one(operands[0].type, Element::i64, "the trip count");
  require_one(operands[1].type, Element::boolean, "the condition");
  if (condition) require_one(result_type(*body, *condition), Element::boolean, "the body's condition");
  for (size_t i = 0; i < inputs.size(); ++i) {
    const LoopInput& input = inputs[i];
    const Type& given = operands[kControls + i].type;
    require_fits(input.feed == Feed::sliced ? slice_type(input.slicing, given) : given, *body, i);
    if (input.feed == Feed::carried) require_fits(result_type(*body, input.from), *body, i);
    if (input.feed == Feed::index) require_one(given, Element::i64, "the first index");
  }

  const std::optional<int64_t> iterations = known_iterations(operands);
  Types results;
  for (const LoopOutput& output : outputs) {
    Type type = result_type(*body, output.from);
    if (const auto initial = initial_of(output)) {
      const Type& first = operands[kControls + *initial].type;
      type = iterations == 0 ? first : max_iterations(operands) > 0 ? type : either_type(first, type);
    } else if (output.collect != Collect::last) {
      int64_t& size = type.shape[require_axis(output.axis, type)];
      require(iterations <= kMaxExtent, "a loop joins the values of {} turns, which is absurdly many",
              iterations.value_or(0));
      size = iterations && size != kDynamic ? *iterations * size : kDynamic;
    }
    results.push_back(std::move(type));
  }
  return results;
}

std::vector<Tensor> Loop::run(Tensors operands) const {
  std::vector<Operand> known;
  for (const Tensor& operand : operands) known.push_back({operand.type(), operand});
  const int64_t iterations = max_iterations(known).value();
  const Tensors given = operands.subspan(kControls);

  std::vector<Tensor> arguments(given.begin(), given.end());
  std::vector<Collector> collectors(outputs.begin(), outputs.end());
  for (int64_t iteration = 0; iteration < iterations; ++iteration) {
    Cancellable::check();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].feed == Feed::sliced) arguments[i] = take_slice(inputs[i].slicing, given[i], iteration);
      if (inputs[i].feed != Feed::index) continue;
      const uint64_t index = given[i].as<uint64_t>()[0] + iteration;
      arguments[i] = Tensor::copy_of(given[i].type(), &index);
    }
    const std::vector<Tensor> results = interpret(*body, arguments);
    for (size_t i = 0; i < outputs.size(); ++i) collectors[i].add(results[outputs[i].from]);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].feed == Feed::carried) arguments[i] = results[inputs[i].from];
    }
    if (condition && !is_true(results[*condition])) break;
  }

  std::vector<Tensor> results;
  for (size_t i = 0; i < outputs.size(); ++i)
    results.push_back(iterations == 0 ? after_no_iteration(*this, outputs[i], operands)
                                      : collectors[i].finish());
  return results;
}

std::optional<Exprs> Loop::unroll(const Exprs& operands, int64_t iterations, const BodyBuilder& build) const {
  const Exprs given(operands.begin() + kControls, operands.end());
  Exprs arguments = given;
  std::vector<Exprs> collected(outputs.size());
  for (int64_t iteration = 0; iteration < iterations; ++iteration) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Slicing& slicing = inputs[i].slicing;
      if (inputs[i].feed == Feed::index) arguments[i] = given[i] + static_cast<double>(iteration);
      if (inputs[i].feed != Feed::sliced) continue;
      arguments[i] =
          slice(given[i], slicing.axis, slicing.start(given[i].size(slicing.axis), iteration), slicing.size);
    }
    const Exprs results = build(operands[0].graph(), arguments);
    const auto result = [&](size_t number) {
      require(number < results.size(), "the body has no result {}", number);
      return results[number];
    };
    for (size_t i = 0; i < outputs.size(); ++i) collected[i].push_back(result(outputs[i].from));
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].feed == Feed::carried) arguments[i] = result(inputs[i].from);
    }
    if (!condition || iteration + 1 == iterations) continue;
    const Tensor flag = result(*condition).constant();
    if (!flag) return std::nullopt;
    require_one(flag.type(), Element::boolean, "the body's condition");
    if (!is_true(flag)) break;
  }

  Exprs results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].collect == Collect::joined_backwards) std::ranges::reverse(collected[i]);
    results.push_back(outputs[i].collect == Collect::last ? collected[i].back()
                                                          : concat(collected[i], outputs[i].axis));
  }
  return results;
}

std::optional<Values> Loop::decompose(Graph& graph, const Values& operands) const {
  const std::optional<int64_t> iterations = known_iterations(graph.operands(operands));
  if (!iterations || *iterations > kMaxUnrolledNodes / (std::ssize(body->nodes()) + std::ssize(inputs) + 1))
    return std::nullopt;
  if (*iterations > 0) {
    const auto copy = [&](Graph& into, const Exprs& arguments) {
      return inline_graph(*body, into, arguments);
    };
    return ids(unroll(exprs(graph, operands), *iterations, copy).value());
  }
  Values results;
  const Types types = infer(graph.operands(operands));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto initial = initial_of(outputs[i]);
    results.push_back(initial ? operands[kControls + *initial] : graph.add_constant(empty_result(types[i])));
  }
  return results;
}

Types If::infer(Operands operands) const {
  require(if_true && if_false && !operands.empty(), "an If needs a condition and two branches");
  require_one(operands[0].type, Element::boolean, "the condition");
  for (const Subgraph& branch : {if_true, if_false}) {
    require_operands(operands, 1 + branch->inputs().size());
    for (size_t i = 1; i < operands.size(); ++i) require_fits(operands[i].type, *branch, i - 1);
  }
  const size_t count = if_true->outputs().size();
  require(count > 0 && count == if_false->outputs().size(), "the branches give {} and {} results", count,
          if_false->outputs().size());
  Types results;
  for (size_t i = 0; i < count; ++i)
    results.push_back(either_type(result_type(*if_true, i), result_type(*if_false, i)));
  return results;
}

std::vector<Tensor> If::run(Tensors operands) const {
  return interpret(is_true(operands[0]) ? *if_true : *if_false, operands.subspan(1));
}

std::vector<Subgraph> bodies_of(const Op& op) {
  if (const auto* loop = op.as<Loop>()) return {loop->body};
  if (const auto* branch = op.as<If>()) return {branch->if_true, branch->if_false};
  return {};
}

bool has_static_sizes(const Graph& graph) {
  for (size_t value = 0; value < graph.value_count(); ++value) {
    if (!graph.type(static_cast<ValueId>(value)).is_static()) return false;
  }
  return true;
}

Exprs inline_graph(const Graph& body, Graph& graph, const Exprs& inputs) {
  ValueMap<Expr> images(body);
  for (size_t i = 0; i < inputs.size(); ++i) images[body.inputs()[i].value] = inputs[i];
  const auto image = [&](ValueId value) {
    if (!images[value]) images[value] = {graph, graph.add_constant(body.constant(value))};
    return images[value];
  };
  for (const Node& node : body.nodes()) {
    Values operands;
    for (const ValueId input : node.inputs) operands.push_back(image(input).id());
    graph.set_label(node.label);
    const Values results = graph.add_node(node.op, operands);
    for (size_t i = 0; i < results.size(); ++i) images[node.outputs[i]] = {graph, results[i]};
  }
  Exprs results;
  for (const Terminal& output : body.outputs()) results.push_back(image(output.value));
  return results;
}

Subgraph make_body(const Types& inputs, const BodyBuilder& build) {
  auto body = std::make_shared<Graph>();
  Exprs arguments;
  for (const Type& type : inputs) arguments.emplace_back(*body, body->add_input({}, type));
  for (const ValueId result : ids(build(*body, arguments))) body->add_output({}, result);
  return body;
}

Type either_type(const Type& a, const Type& b) {
  if (a.element != b.element || a.rank() != b.rank())
    fail("a value is {} on one path and {} on another; only its sizes may differ", to_string(a),
         to_string(b));
  Type either = a;
  for (size_t axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != b.shape[axis]) either.shape[axis] = kDynamic;
  }
  return either;
}

}  // namespace sluice::ops
