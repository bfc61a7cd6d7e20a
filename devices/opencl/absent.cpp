#include "core/base/error.hpp"
#include "devices/opencl/opencl_device.hpp"

namespace sluice::opencl {

std::vector<std::shared_ptr<Device>> find_devices(const std::shared_ptr<Device>& /*fallback*/) {
  fail("this build has no OpenCL: configure it with -Dopencl=enabled");
}

void build_kernels(std::string_view /*input*/) { find_devices(nullptr); }

}  // namespace sluice::opencl
