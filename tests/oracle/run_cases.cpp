// Runs thousands of small models in one process, for the tests that compare with ONNX's data.
// Usage: run-cases DEVICE FOLDER...
// Each folder holds model.onnx or model.tflite, and input-0.npy, input-1.npy... It gains DEVICE-0.npy,
// DEVICE-1.npy... or DEVICE-refusal.txt.

#include <filesystem>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/runtime/model.hpp"
#include "devices/registry.hpp"
#include "pipelines/cli/npy.hpp"

namespace sluice {
namespace {

void run_case(const std::string& folder, const std::shared_ptr<Device>& device) {
  const std::string onnx = folder + "/model.onnx";
  const Model model(std::filesystem::exists(onnx) ? onnx : folder + "/model.tflite");
  std::vector<Tensor> inputs;
  Specialisation bound;
  for (size_t i = 0; i < model.signature().inputs.size(); ++i) {
    inputs.push_back(cli::read_npy(fmt::format("{}/input-{}.npy", folder, i)));
    bound.inputs.push_back({inputs.back().shape()});
  }
  std::unique_ptr<Request> request;
  while (!request) {
    try {
      request = model.compile(bound, device, {})->create_request();
    } catch (const NeedsValues& needs) {
      for (const size_t input : needs.inputs) bound.inputs[input].value = inputs[input];
    }
  }
  const Tensors outputs = request->run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    cli::write_npy(fmt::format("{}/{}-{}.npy", folder, device->name(), i), outputs[i]);
}

}  // namespace
}  // namespace sluice

int main(int count, char** words) {
  const std::vector<std::string> arguments(words + 1, words + count);
  const auto device = sluice::open_device(arguments.at(0));
  for (const std::string& folder : std::span(arguments).subspan(1)) {
    fmt::print(stderr, "{}\n", folder);  // names the case that crashed
    try {
      sluice::run_case(folder, device);
    } catch (const sluice::Error& error) {
      sluice::write_file(fmt::format("{}/{}-refusal.txt", folder, device->name()), error.what());
    }
  }
}
