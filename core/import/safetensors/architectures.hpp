#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "core/import/safetensors/builder.hpp"
#include "core/import/source.hpp"

// Each architecture has a file in this folder, a function here, and a line in the list in importer.cpp.

namespace sluice::safetensors {

/// A kind of network that is built from its weights. Its ports are named as in an export by Optimum.
struct Architecture {
  std::string_view model_type;  ///< as config.json spells it
  Signature (*ports)(const Checkpoint& checkpoint);
  Exprs (*build)(const Module& root, const JsonConfig& config, const Exprs& inputs);
};

Architecture detr();
Architecture dinov2();
Architecture resnet();
/// timm's configs have no model_type; its plain ResNets go by this one.
Architecture timm_resnet();
Architecture vit();

/// Whether timm's name for a network, such as "resnet50", is that of a ResNet or ResNeXt with no later
/// change.
bool is_plain_resnet(const std::string& name);
/// The last planes of a ResNet with timm's names, whose stages past `output_stride` are dilated.
Expr timm_resnet_features(const Module& network, Expr pixels, int64_t output_stride);
/// The same with transformers' names.
Expr resnet_features(const Module& network, const JsonConfig& config, Expr pixels);

/// A float port whose first axis is an open batch, followed by these sizes.
inline Declared batched(std::string name, Shape sizes) {
  sizes.insert(sizes.begin(), kDynamic);
  return {std::move(name), {Element::f32, std::move(sizes)}};
}

}  // namespace sluice::safetensors
