#include "core/runtime/verify.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "core/compiler/compile.hpp"
#include "core/compiler/print.hpp"
#include "core/graph/interpret.hpp"
#include "core/program/blob.hpp"

namespace sluice {
namespace {

/// Runs one node on the device and gives its largest error.
double check_layer(const Graph& graph, const Node& node, Tensors arguments, Tensors expected,
                   const std::shared_ptr<Device>& device, const CompileOptions& options) {
  Graph single;
  Values operands;
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (graph.constant(node.inputs[i])) {
      operands.push_back(single.add_constant(arguments[i]));
    } else {
      operands.push_back(single.add_input({}, arguments[i].type()));
      inputs.push_back(arguments[i]);
    }
  }
  for (const ValueId result : single.add_node(node.op, operands)) single.add_output({}, result);
  CompileOptions alone{options.precision};
  if (device->target().quantises)
    std::ranges::transform(inputs, std::back_inserter(alone.scaling.examples.emplace_back()),
                           &Tensor::to_floats);
  const std::vector<Tensor> actual = run_once(std::move(single), inputs, device, alone);
  double error = 0;
  for (size_t i = 0; i < actual.size(); ++i) error = std::max(error, relative_error(actual[i], expected[i]));
  return error;
}

}  // namespace

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.type() != expected.type()) return INFINITY;
  const Tensor wide_actual = actual.cast(Element::f64);
  const Tensor wide_expected = expected.cast(Element::f64);
  const double* got = wide_actual.as<double>().data();
  double difference = 0;
  double norm = 0;
  for (const double wanted : wide_expected.as<double>()) {
    const double value = *got++;
    if (std::isfinite(value) && std::isfinite(wanted)) {
      difference += (value - wanted) * (value - wanted);
      norm += wanted * wanted;
    } else if (value != wanted && !(std::isnan(value) && std::isnan(wanted))) {
      return INFINITY;
    }
  }
  return std::sqrt(norm > 0 ? difference / norm : difference);
}

std::vector<Tensor> run_once(Graph graph, Tensors inputs, const std::shared_ptr<Device>& device,
                             const CompileOptions& options) {
  const std::string blob = write_blob(compile(std::move(graph), device->target(), options));
  const std::unique_ptr<Request> request = std::make_shared<const Executable>(blob, device)->create_request();
  std::vector<Tensor> outputs;
  for (const Tensor& output : request->run(inputs))
    outputs.push_back(Tensor::copy_of(output.type(), output.data()));
  return outputs;
}

Verification verify(const Graph& graph, Tensors inputs, const std::shared_ptr<Device>& device,
                    const CompileOptions& options) {
  Verification result;
  const Graph fused = optimise(graph, device->target(), options);
  interpret(fused, inputs, [&](const Node& node, Tensors arguments, Tensors results) {
    result.layers.push_back({node.label,
                             fmt::format("{} to {}", title_of(node.op), to_string(results[0].type())),
                             check_layer(fused, node, arguments, results, device, options)});
  });
  const std::vector<Tensor> expected = interpret(graph, inputs);
  const std::vector<Tensor> actual = run_once(graph, inputs, device, options);
  for (size_t i = 0; i < expected.size(); ++i) {
    result.outputs.push_back(
        {graph.outputs()[i].name, to_string(expected[i].type()), relative_error(actual[i], expected[i])});
  }
  return result;
}

}  // namespace sluice
