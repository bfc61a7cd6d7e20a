#pragma once

#include <CL/opencl.hpp>
#include <mutex>

#include "core/base/shared_instances.hpp"
#include "core/graph/tensor.hpp"

namespace sluice::opencl {

class Context;
struct Step;

/// The constants of one command on the device, one after another.
struct Constants {
  std::vector<Tensor> on_host;  ///< held, so that their addresses are not used for others
  cl::Buffer memory;            ///< which holds other commands' too
  uint64_t offset = 0;
};

/// The constants in one context. Weights that programs share are the same memory on the host, so their
/// addresses say whether the device has them already. Thread-safe.
class ConstantCache {
 public:
  /// For each step. Those that are new go into as few buffers as possible, since on NVIDIA's driver a buffer
  /// for each step makes every launch slower.
  std::vector<std::shared_ptr<const Constants>> upload(const std::vector<Step>& steps,
                                                       const Context& context);

 private:
  std::mutex uploading_;
  SharedInstances<std::vector<std::pair<const void*, size_t>>, Constants> known_;
};

}  // namespace sluice::opencl
