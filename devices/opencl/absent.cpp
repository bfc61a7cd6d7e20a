#include "core/base/error.hpp"
#include "devices/opencl/opencl_device.hpp"

namespace sluice::opencl {

std::vector<std::shared_ptr<Device>> find_devices(const std::shared_ptr<Device>& /*fallback*/) {
  fail("this build has no OpenCL: configure it with -Dopencl=enabled");
}

}  // namespace sluice::opencl
