#include "core/import/safetensors/importer.hpp"

#include <array>
#include <optional>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/import/model_folder.hpp"
#include "core/import/safetensors/architectures.hpp"
#include "core/import/safetensors/speech.hpp"
#include "core/import/sidecars.hpp"

namespace sluice::safetensors {
namespace {

constexpr std::array kArchitectures{detr, dinov2, resnet, timm_resnet, vit};

/// Empty if nothing says. Only DETR is known by its weights alone.
std::string model_type_of(const Checkpoint& checkpoint) {
  const JsonConfig& config = checkpoint.config;
  if (config.has("architecture")) {
    const std::string name = config.text("architecture");
    return is_plain_resnet(name) ? std::string(timm_resnet().model_type) : name;
  }
  const bool is_detr = checkpoint.has("model.query_position_embeddings") && checkpoint.has("bbox_predictor");
  return config.text("model_type", is_detr ? "detr" : "");
}

Architecture architecture_of(const Checkpoint& checkpoint) {
  const std::string type = model_type_of(checkpoint);
  require(!type.empty(), "these are weights without a network, and no config.json beside them names one");
  std::vector<std::string> known;
  for (const auto architecture : kArchitectures) {
    if (architecture().model_type == type) return architecture();
    known.emplace_back(architecture().model_type);
  }
  fail("these are weights for \"{}\", and Sluice builds only {} from safetensors", type, joined(known));
}

class SafetensorsImporter final : public Importer {
 public:
  explicit SafetensorsImporter(ModelFiles& files)
      : checkpoint_{parse_tensors(files.model().contents)}, folder_(files.folder().value_or("FOLDER")) {
    if (const std::string name(kConfigFile); files.has(name))
      checkpoint_.config = {files.weights(name), name};
    require(!transcribes_speech(checkpoint_.config),
            "this model turns speech into text: give it to sluicetranscribe or `sluice process`");
    or_advise_export([&] {
      architecture_ = architecture_of(checkpoint_);
      signature_ = architecture_.ports(checkpoint_);
    });
  }

  [[nodiscard]] Signature signature() const override { return signature_; }

  [[nodiscard]] Values convert(Graph& graph, const Values& inputs) const override {
    Builder builder{graph, checkpoint_};
    Exprs outputs;
    or_advise_export([&] {
      outputs = architecture_.build(Module(builder), checkpoint_.config, ops::exprs(graph, inputs));
      builder.require_all_used();
    });
    return ops::ids(outputs);
  }

 private:
  /// What Sluice cannot build, PyTorch may still export.
  template <class Action>
  void or_advise_export(const Action& action) const {
    try {
      action();
    } catch (const Error& error) {
      fail(error.cause(), "{}. {}", error.what(), how_to_export(folder_.empty() ? "." : folder_));
    }
  }

  Checkpoint checkpoint_;
  std::string folder_;
  Architecture architecture_{};
  Signature signature_;
};

}  // namespace

ModelFormat format() {
  return {.name = "safetensors",
          .title = "safetensors",
          .extension = ".safetensors",
          .recognises = is_safetensors,
          .parse = [](ModelFiles& files) -> std::unique_ptr<Importer> {
            return std::make_unique<SafetensorsImporter>(files);
          },
          .supported_ops = [] { return std::vector<std::string>(); }};
}

}  // namespace sluice::safetensors
