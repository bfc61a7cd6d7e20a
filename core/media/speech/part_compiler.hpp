#pragma once

#include <functional>
#include <memory>

#include "core/import/pretrained.hpp"
#include "core/runtime/executable.hpp"

namespace sluice {

/// Compiles the networks of one folder. It reads the weights only for what the cache lacks. Thread-safe.
class PartCompiler {
 public:
  using Build = std::function<Graph(const safetensors::Checkpoint& checkpoint, bool in_integers)>;

  PartCompiler(PretrainedFolder folder, std::shared_ptr<Device> device, Precision precision);

  /// `name` differs for each graph of the folder. `build` is told whether large layers should multiply
  /// integers, and may be kept for a device that is plugged in later.
  [[nodiscard]] std::shared_ptr<const Executable> compile(const std::string& name, const Build& build) const;
  /// Frees the weights, if they were read.
  void release() const;

  [[nodiscard]] const PretrainedFolder& folder() const;
  [[nodiscard]] Precision precision() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  std::shared_ptr<Device> device_;
};

}  // namespace sluice
