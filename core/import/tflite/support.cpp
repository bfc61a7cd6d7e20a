#include <algorithm>
#include <array>

#include "core/import/tflite/call.hpp"

// What a user is told of a model whose ops Sluice lacks.

namespace sluice::tflite {
namespace {

/// An accelerator's compiler replaces the model's layers with one custom op, which holds its machine code.
struct Accelerator {
  std::string_view op;
  std::string_view compiled_for;
  std::string_view original;
};

constexpr std::array<Accelerator, 7> kAccelerators{{
    {"edgetpu-custom-op", "the Coral Edge TPU",
     "edgetpu_compiler was given, whose name usually lacks `_edgetpu`"},
    {"ethos-u", "the Arm Ethos-U NPU", "Vela was given, whose name usually lacks `_vela`"},
    {"NeutronGraph", "the NXP Neutron NPU", "neutron-converter was given"},
    {"NeutronOp", "the NXP Neutron NPU", "neutron-converter was given"},
    {"vsi-npu", "a VeriSilicon NPU", "its compiler was given"},
    {"DISPATCH_OP", "an NPU, by LiteRT's ahead-of-time compiler", "the compiler was given"},
    {"DELEGATE", "a TFLite delegate", "it was made from"},
}};

constexpr std::string_view kFlex = "Flex";

UnsupportedOps find_unsupported(const Model& model) {
  UnsupportedOps unsupported;
  for (size_t index = 0; index < count_of(model.root().subgraphs()); ++index) {
    const schema::SubGraph& subgraph = model.subgraph(index);
    for (size_t i = 0; i < count_of(subgraph.operators()); ++i) {
      const schema::Operator& op = *subgraph.operators()->Get(i);
      const std::string type = model.type_of(op);
      if (converters().find(type, 1) == nullptr)
        unsupported[type].push_back(fmt::format("node '{}'", label_of(subgraph, op)));
    }
  }
  return unsupported;
}

}  // namespace

void require_supported(const Model& model) {
  const UnsupportedOps unsupported = find_unsupported(model);
  for (const Accelerator& accelerator : kAccelerators) {
    require(
        !unsupported.contains(std::string(accelerator.op)),
        "this TFLite model is compiled for {} (op '{}'), and runs only there; use the .tflite file that {}",
        accelerator.compiled_for, accelerator.op, accelerator.original);
  }
  const auto is_flex = [](const auto& entry) { return entry.first.starts_with(kFlex); };
  if (std::ranges::none_of(unsupported, is_flex)) return require_none(unsupported);
  in_context(
      "this TFLite model has Select TF (Flex) ops, which need TensorFlow itself; convert it again with only "
      "TFLITE_BUILTINS in `target_spec.supported_ops`, or to ONNX with tf2onnx",
      [&] { require_none(unsupported); });
}

}  // namespace sluice::tflite
