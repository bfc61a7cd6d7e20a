#pragma once

#include "devices/opencl/cell_gather.hpp"
#include "devices/opencl/device_buffer.hpp"
#include "devices/opencl/frame_transfer.hpp"
#include "devices/opencl/shared_plan.hpp"

namespace sluice::opencl {

/// What one run is given, apart from its tensors on the host.
struct RunInputs {
  /// The inputs and outputs that lie on the device; null for each of the others.
  std::vector<std::shared_ptr<DeviceBuffer>> inputs;
  std::vector<std::shared_ptr<DeviceBuffer>> outputs;
  FrameLayout frames;
  std::vector<float> least_scores;  ///< for each picture
  bool profile = false;
};

/// One request's queue, arena, kernels and pinned staging memory. Each request has its own, so one's upload,
/// another's kernels and a third's download overlap.
class Execution {
 public:
  explicit Execution(std::shared_ptr<SharedPlan> shared) : shared_(std::move(shared)), plan_(shared_->plan) {}
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution();

  // These two call the driver, and give false if frames that were to be imported cannot be.

  /// Allocates, and sets the kernels' arguments. Only larger frames and tuning make that necessary again.
  bool prepare(const RunInputs& given);
  bool run(const RunInputs& given);

  [[nodiscard]] bool is_ready_for(const RunInputs& given) const;
  /// Before a run: copies what it needs of the caller's memory on the host.
  void stage(const RunInputs& given, Tensors inputs) const;
  [[nodiscard]] std::byte* error_flags() const { return staged(plan_.error_flags_offset); }
  [[nodiscard]] Tensors outputs() const { return outputs_; }
  [[nodiscard]] const std::vector<double>& seconds() const { return seconds_; }

  /// Safe while another thread is inside another member.
  void mark_lost();

 private:
  /// Staging mirrors the end of the arena, and then holds the outputs.
  [[nodiscard]] std::byte* staged(uint64_t offset) const {
    return staging_.value().data() + (offset - plan_.inputs_offset);
  }
  void open(const DeviceProgram& resident);
  void upload(const RunInputs& given, Events& events);
  void download(const RunInputs& given, bool gathers, Events& events);
  void sleep_while_others_run();

  std::shared_ptr<SharedPlan> shared_;
  const Plan& plan_;
  std::mutex mutex_;
  std::shared_ptr<Context> context_;  // written under the mutex
  std::shared_ptr<const DeviceProgram> resident_;
  uint64_t revision_ = 0;  ///< of the shared plan, when `resident_` was taken
  bool is_bound_ = false;
  cl::CommandQueue queue_;
  cl::Buffer arena_;
  FrameTransfer frames_;
  std::vector<BoundKernel> kernels_;
  std::optional<PinnedBuffer> staging_;
  std::optional<CellGather> gather_;
  std::vector<Tensor> outputs_;
  std::vector<double> seconds_;
};

}  // namespace sluice::opencl
