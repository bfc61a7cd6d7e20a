#pragma once

#include <map>

#include "core/import/model_files.hpp"

namespace sluice::onnx {

/// The weights of a network that PyTorch exported, in f32, under the names and in the layouts that its
/// modules gave them. A linear layer's have lost their name, but its node is called after the module. Fails
/// on a model that was quantised or rewritten after the export.
std::map<std::string, Tensor> module_parameters(ModelFiles& files);

}  // namespace sluice::onnx
