#pragma once

#include <functional>

#include "core/media/video/describe.hpp"
#include "core/runtime/model.hpp"
#include "pipelines/cli/commands.hpp"

namespace sluice::cli {

/// On standard error.
void print_warnings(const std::vector<std::string>& warnings);

/// From "1x3x320x320".
Shape parse_shape(const std::string& text);
/// A scale factor, which is positive.
float parse_factor(const std::string& text);

/// The VALUE of each input's NAME=VALUE, or nothing. A model with one input needs no NAME.
std::vector<std::optional<std::string>> by_input(const Signature& signature,
                                                 const std::vector<std::string>& settings);

/// A model, its device and its inputs, as the command line gave them.
class ModelSetup {
 public:
  enum class Missing : uint8_t { refuse, invent };

  /// An input without a file is an error, or gets seeded random data.
  ModelSetup(const ModelArguments& arguments, Missing missing);

  /// Calls `action` again for as long as it asks for the values of more inputs.
  void with_needed_values(const std::function<void()>& action);
  std::shared_ptr<const Executable> compile();
  /// For one run on a fixed-point device: calibrates on the inputs, if the scales that it would assume do not
  /// suit them.
  void fit_scales();

  Model model;
  std::shared_ptr<Device> device;
  std::shared_ptr<void> failover_messages;
  CompileOptions options;
  std::optional<DescribedModel> described;  ///< sought only if inputs are invented
  std::string why_not_described;
  std::vector<Tensor> inputs;
  Specialisation specialisation;

 private:
  [[nodiscard]] Shape default_shape(size_t input, int64_t batch) const;

  std::vector<bool> invented_;
};

}  // namespace sluice::cli
