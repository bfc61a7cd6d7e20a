#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/frame/frame.hpp"
#include "core/graph/op.hpp"
#include "core/program/options.hpp"
#include "core/runtime/device.hpp"

namespace sluice {

struct CompiledModel;
class Request;

/// A compiled model loaded on its device. Owns the weights; shared by all streams; thread-safe.
class Executable : public std::enable_shared_from_this<Executable> {
 public:
  /// Everything runs from a blob. Fails if it is damaged or was made for another target.
  Executable(std::string_view blob, std::shared_ptr<Device> device);
  /// For a list of devices: looks like `preferred`, and hands each whole request to an instance of
  /// `dispatcher`.
  Executable(const Executable& preferred, std::shared_ptr<Device> list,
             std::unique_ptr<LoadedProgram> dispatcher);
  ~Executable();

  [[nodiscard]] const CompiledModel& model() const { return *model_; }
  [[nodiscard]] const std::shared_ptr<Device>& device() const { return device_; }
  /// The one that `model()` was compiled for: the device itself, or a member of it if it is a list.
  [[nodiscard]] const Device& preferred_device() const { return *preferred_device_; }
  /// Sizes that depend on the data are kDynamic.
  [[nodiscard]] const Types& output_types() const;
  /// The most frames one run takes; 0 if the model is fed tensors only.
  [[nodiscard]] int frame_capacity() const;

  /// Allocates an arena: keep the request and run it again. It keeps this executable alive.
  [[nodiscard]] std::unique_ptr<Request> create_request() const;

 private:
  friend class Request;
  std::shared_ptr<Device> device_;
  const Device* preferred_device_ = device_.get();
  std::shared_ptr<const CompiledModel> model_;
  std::vector<std::unique_ptr<LoadedProgram>> programs_;  // null for a host partition
  std::unique_ptr<LoadedProgram> dispatcher_;
};

/// The scratch memory of one inference. One thread at a time.
class Request {
 public:
  explicit Request(std::shared_ptr<const Executable> executable);
  ~Request();

  /// Runs to the end on the calling thread, which other cores may help. `inputs` has one tensor per model
  /// input; one that is fixed, state or fed by frames is ignored and may be empty, as may the whole list if
  /// all are. The results last until the next run. A run that fails leaves the carried values as they were.
  Tensors run(Tensors inputs, std::span<const Sampling> frames = {}, const RunOptions& options = {});

 private:
  std::shared_ptr<const Executable> executable_;
  std::vector<std::unique_ptr<ProgramInstance>> instances_;
  std::unique_ptr<ProgramInstance> dispatcher_;
  std::vector<Tensor> slots_;
  std::vector<Tensor> arguments_;
  std::vector<Tensor> outputs_;
};

}  // namespace sluice
