#include "devices/opencl/cuda_interop.hpp"

#include <dlfcn.h>
#include <unistd.h>

namespace sluice::opencl {
namespace {

// The headers leave these out of OpenCL 1.2.
constexpr cl_device_info kDeviceUuid = 0x106A;
constexpr cl_ulong kOpaqueDescriptor = 0x2060;
using CreateBuffer = cl_mem(cl_context, const cl_ulong* properties, cl_mem_flags, size_t, void*, cl_int*);

/// A loader from before OpenCL 3.0 lacks it. Ours was loaded with libsluice, perhaps not globally.
CreateBuffer* create_buffer_with_properties() {
  static auto* const found =
      reinterpret_cast<CreateBuffer*>(dlsym(RTLD_DEFAULT, "clCreateBufferWithProperties"));
  return found;
}

template <class Function>
Function* extension(const Context& context, const char* name) {
  const cl::Platform platform(context.adapter.device.getInfo<CL_DEVICE_PLATFORM>());
  void* function = clGetExtensionFunctionAddressForPlatform(platform(), name);
  require(function != nullptr, "OpenCL: the driver lacks {}", name);
  return reinterpret_cast<Function*>(function);
}

}  // namespace

std::optional<cuda::Uuid> uuid_for_interop(const cl::Device& device) {
  cuda::Uuid uuid{};
  const bool imports =
      device.getInfo<CL_DEVICE_EXTENSIONS>().find("cl_khr_external_memory_opaque_fd") != std::string::npos &&
      create_buffer_with_properties() != nullptr &&
      clGetDeviceInfo(device(), kDeviceUuid, uuid.size(), uuid.data(), nullptr) == CL_SUCCESS;
  return imports ? std::optional(uuid) : std::nullopt;
}

InteropBuffer::InteropBuffer(const Context& context, cuda::Address neighbour, size_t bytes)
    : memory_(neighbour, bytes),
      acquire_(extension<HandOver>(context, "clEnqueueAcquireExternalMemObjectsKHR")),
      release_(extension<HandOver>(context, "clEnqueueReleaseExternalMemObjectsKHR")) {
  const int descriptor = memory_.export_descriptor();
  const std::array properties{kOpaqueDescriptor, static_cast<cl_ulong>(descriptor), cl_ulong{0}};
  cl_int status = CL_SUCCESS;
  buffer_ = create_buffer_with_properties()(context.handle(), properties.data(), CL_MEM_READ_WRITE,
                                            memory_.bytes(), nullptr, &status);
  if (status == CL_SUCCESS) return;  // and the driver has taken the descriptor
  close(descriptor);
  fail_with(cl::Error(status, "clCreateBufferWithProperties"));
}

void InteropBuffer::hand_over(HandOver* call, const cl::CommandQueue& queue) const {
  const cl_int status = call(queue(), 1, &buffer_(), 0, nullptr, nullptr);
  if (status != CL_SUCCESS) throw cl::Error(status, "handing over shared memory");
}

}  // namespace sluice::opencl
