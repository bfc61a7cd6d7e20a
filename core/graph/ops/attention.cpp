#include "core/graph/ops/attention.hpp"

#include "core/graph/ops/linear.hpp"
#include "core/graph/ops/support.hpp"

namespace sluice::ops {

Types Attention::infer(Operands operands) const {
  require(operands.size() >= kFirstExtra, "Attention needs queries, keys and values");
  const Type& queries = operands[0].type;
  require(queries.rank() >= 2 && (queries.element == Element::f32 || queries.element == Element::bf16),
          "Attention does not take {} as queries", to_string(queries));
  const size_t leading = queries.rank() - 2;
  std::vector<Operand> wide;
  for (const Operand& operand : operands.first(kFirstExtra)) {
    const Type& type = operand.type;
    require(type.is_static() && type.element == queries.element && type.rank() == queries.rank() &&
                axes_between(type.shape, 0, leading) == axes_between(queries.shape, 0, leading),
            "{} does not fit the queries {}", to_string(type), to_string(queries));
    wide.push_back({{Element::f32, type.shape}});
  }
  wide[1].type = MatMul{}.infer(std::span(wide).first(2))[0];
  require(scores.result_type(wide[1].type, operands.subspan(kFirstExtra)).element == Element::f32 &&
              weights.result_type(wide[1].type, {}).element == queries.element,
          "a chain of an Attention gives the wrong type");
  return MatMul{}.infer(std::span(wide).last(2));
}

void Attention::evaluate(Tensors inputs, Tensors outputs) const {
  const auto product = [](const Tensor& a, const Tensor& b) {
    return Op(MatMul{}).run(std::array{a.cast(Element::f32), b.cast(Element::f32)}).front();
  };
  const Tensor logits = scores.apply(product(inputs[0], inputs[1]), inputs.subspan(kFirstExtra));
  const Tensor shares = Op(Softmax{std::ssize(logits.shape()) - 1}).run({&logits, 1}).front();
  convert(product(weights.apply(shares, {}), inputs[2]), outputs[0]);
}

}  // namespace sluice::ops
