#include "core/graph/ops/composite.hpp"

#include <algorithm>

#include "core/base/archive.hpp"
#include "core/graph/graph.hpp"
#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

Type only_result(const Inner& inner, Operands operands) {
  const Types results = inner.op.infer(operands);
  require(results.size() == 1 && results[0].is_static(), "{} does not give one result of a known size",
          inner.op.name());
  return results[0];
}

Conv pointwise(const Epilogue& epilogue) { return {{{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, 1, epilogue}; }

/// The operands of a Separable's first layer.
template <class T>
std::vector<T> depthwise_operands(std::span<const T> all) {
  return {all.front(), all[all.size() - 2], all.back()};
}

template <class T>
std::vector<T> pointwise_operands(std::span<const T> all, T data) {
  std::vector<T> operands(all.begin(), all.end() - 2);
  operands[0] = std::move(data);
  return operands;
}

}  // namespace

void save(Writer& writer, const Inner& inner) { writer.put(inner.op); }

void load(Reader& reader, Inner& inner) {
  constexpr int kMostLayers = 3;
  require(++reader.depth <= kMaxNesting + kMostLayers, "ops are nested too deeply");
  reader.into(inner.op);
  --reader.depth;
}

size_t extra_operands(const Epilogue& epilogue) {
  return std::ranges::count(epilogue, true, &EpilogueStep::combines);
}

Types Spliced::infer(Operands operands) const {
  const size_t extras = extra_operands(epilogue);
  require(extras <= operands.size(), "the epilogue lacks an operand");
  require(&innermost(producer.op) == &producer.op, "{} cannot be spliced into", producer.op.name());
  const Type result = only_result(producer, operands.first(operands.size() - extras));
  check_epilogue(epilogue, operands.last(extras), result);
  return {result};
}

void Spliced::evaluate(Tensors inputs, Tensors outputs) const {
  const size_t extras = extra_operands(epilogue);
  producer.op.evaluate(inputs.first(inputs.size() - extras), outputs);
  apply_epilogue(epilogue, inputs.last(extras), outputs[0]);
}

Types Separable::infer(Operands operands) const {
  require(operands.size() >= 5, "Separable needs data, and two layers' weights and biases");
  const Type between = depthwise.infer(depthwise_operands(operands)).front();
  require(between.shape[1] == depthwise.groups && operands[0].type.shape[1] == depthwise.groups,
          "the first layer of a Separable is not depthwise");
  return pointwise(epilogue).infer(pointwise_operands(operands, {between}));
}

void Separable::evaluate(Tensors inputs, Tensors outputs) const {
  const Tensor between = Op(depthwise).run(depthwise_operands(inputs)).front();
  pointwise(epilogue).evaluate(pointwise_operands(inputs, between), outputs);
}

Type Blocked::unblocked(Type type) const {
  if (type.rank() != kRank) return type;
  require(type.is_static() && type.shape[2] == block, "{} has no blocks of {} channels", to_string(type),
          block);
  type.shape[1] *= block;
  type.shape.erase(type.shape.begin() + 2);
  return type;
}

std::vector<Operand> Blocked::unblocked(Operands operands) const {
  std::vector<Operand> images;
  for (const Operand& operand : operands)
    images.push_back(operand.type.rank() == kRank ? Operand{unblocked(operand.type)} : operand);
  return images;
}

Types Blocked::infer(Operands operands) const {
  require(block >= 1 && block <= kMaxExtent, "there can be no blocks of {} channels", block);
  require(inner.op.as<Blocked>() == nullptr, "channels cannot be blocked twice");
  Type result = only_result(inner, unblocked(operands));
  require(result.rank() == kRank - 1, "{} is not an image", to_string(result));
  if (!blocks_result) return {result};
  require(result.shape[1] % block == 0, "{} has no blocks of {} channels", to_string(result), block);
  result.shape[1] /= block;
  result.shape.insert(result.shape.begin() + 2, block);
  return {result};
}

void Blocked::evaluate(Tensors inputs, Tensors outputs) const {
  const auto image = [&](const Tensor& tensor) { return tensor.reshaped(unblocked(tensor.type()).shape); };
  std::vector<Tensor> images;
  std::ranges::transform(inputs, std::back_inserter(images), image);
  inner.op.evaluate(images, std::array{image(outputs[0])});
}

Types Sparse::infer(Operands operands) const {
  require(operands.size() >= 2 && radius >= 0 && radius <= kMaxExtent, "Sparse needs a layer and scores");
  const Type result = only_result(layer, operands.first(operands.size() - 1));
  require(result.rank() == 4 && result.shape[0] == 1 &&
              operands.back().type == Type{Element::f32, {1, result.shape[2] * result.shape[3], 1}},
          "the scores {} do not fit {}", to_string(operands.back().type), to_string(result));
  return {result};
}

void Sparse::evaluate(Tensors inputs, Tensors outputs) const {
  layer.op.evaluate(inputs.first(inputs.size() - 1), outputs);
}

const Op& innermost(const Op& op) {
  const auto* blocked = op.as<Blocked>();
  const Op& within = blocked != nullptr ? blocked->inner.op : op;
  const auto* spliced = within.as<Spliced>();
  return spliced != nullptr ? spliced->producer.op : within;
}

}  // namespace sluice::ops
