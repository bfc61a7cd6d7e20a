#pragma once

#include "core/graph/graph.hpp"
#include "core/runtime/executable.hpp"

namespace sluice {

/// The L2 norm of the difference over that of `expected`. NaN equals NaN, and an infinity itself; any other
/// mismatch of those, or of shapes, gives infinity.
double relative_error(const Tensor& actual, const Tensor& expected);

struct Comparison {
  std::string name;    ///< of the layer or the output
  std::string detail;  ///< what it computes
  double error = 0;
};

struct Verification {
  /// Each layer alone on the device, fed the reference's own values, so that one error does not spread.
  std::vector<Comparison> layers;
  /// The whole compiled model against the graph as imported, which also tests the passes.
  std::vector<Comparison> outputs;
};

Verification verify(const Graph& graph, Tensors inputs, const std::shared_ptr<Device>& device,
                    const CompileOptions& options);

/// Compiles a graph and runs it once.
std::vector<Tensor> run_once(Graph graph, Tensors inputs, const std::shared_ptr<Device>& device,
                             const CompileOptions& options = {});

}  // namespace sluice
