#include "core/graph/op.hpp"

#include "core/base/archive.hpp"

namespace sluice {

Region whole_region(const Shape& shape) {
  Region region;
  for (const int64_t size : shape) region.push_back({0, size});
  return region;
}

Types Op::infer(Operands operands) const {
  Types types = record_->infer(attributes_.get(), operands);
  for (const Type& type : types) check_limits(type);
  return types;
}

std::vector<Tensor> Op::run(Tensors inputs) const {
  std::vector<Operand> operands;
  for (const Tensor& input : inputs) operands.push_back({input.type(), input});
  Types types = infer(operands);
  if (sizes_own_results()) return record_->run(attributes_.get(), inputs);
  std::vector<Tensor> outputs;
  for (Type& type : types) outputs.emplace_back(std::move(type));
  evaluate(inputs, outputs);
  return outputs;
}

void save(Writer& writer, const Op& op) {
  writer.put(op.name());
  op.record_->save(op.attributes_.get(), writer);
}

void load(Reader& reader, Op& op) { op = op_record(reader.get<std::string_view>()).load(reader); }

}  // namespace sluice
