#pragma once

#include <memory>
#include <vector>

#include "core/program/options.hpp"
#include "core/runtime/device.hpp"

namespace sluice {

class Request;

/// A compiled model loaded on its device. Shared by all streams; thread-safe.
class Executable final : public LoadedProgram, public std::enable_shared_from_this<Executable> {
 public:
  /// Everything runs from a blob. Fails if it is damaged or was made for another target.
  Executable(std::string_view blob, const std::shared_ptr<Device>& device);
  /// The model has passed `check_model`.
  Executable(CompiledModel model, std::shared_ptr<Device> device);
  /// For a list of devices: looks like `preferred`, and hands each whole request to an instance of
  /// `dispatcher`.
  Executable(const Executable& preferred, std::shared_ptr<Device> list,
             std::unique_ptr<LoadedProgram> dispatcher);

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

  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override;
  [[nodiscard]] std::unique_ptr<ProgramState> create_state() const override {
    return program_->create_state();
  }

 private:
  friend class Request;
  std::shared_ptr<Device> device_;
  const Device* preferred_device_ = device_.get();
  std::shared_ptr<const CompiledModel> model_;
  std::unique_ptr<LoadedProgram> program_;  // of the whole model
  bool imports_frames_ = false;
};

/// The scratch memory of one inference. One thread at a time.
class Request final : public ProgramInstance {
 public:
  explicit Request(std::shared_ptr<const Executable> executable);

  /// Runs to the end on the calling thread, which other cores may help. `inputs` has one tensor per model
  /// input; one that is fixed, state or fed by frames is ignored and may be empty, as may the whole list if
  /// all are. The results last until the next run, of this request or of the stream. State is updated in
  /// place, so after a run that fails the stream's must be reset.
  Tensors run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) override;
  Tensors run(Tensors inputs, std::span<const Sampling> frames = {}) { return run(inputs, frames, {}); }

 private:
  std::shared_ptr<const Executable> executable_;
  std::unique_ptr<ProgramInstance> instance_;
  std::vector<Tensor> inputs_;
  std::vector<Sampling> frames_;
};

}  // namespace sluice
