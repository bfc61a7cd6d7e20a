// Preloaded, makes an OpenCL driver misbehave for as long as a file exists in the folder that
// SLUICE_TEST_FAULTS names:
//   hang, error, full           clFinish does not return, or fails
//   unbuildable                 no source compiles
//   kernel, upload, download    such a command is accepted and never runs, which only its event tells
//   limit                       kernels allow only as many work-items as the file says
//   type                        the device is of the cl_device_type that the file says
//   memory                      it has as many bytes as the file says
//   interop                     it imports the memory of the stand-in for CUDA's driver
//   slow                        no build ends
//   long-build, long-launch     the next build, or the next first launch of a kernel, holds up all launches
//                               for 2 s and then deletes the file
//   count                       each launch and download is written to opencl.log, with its size

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>
#include <set>
#include <string>

namespace {

std::string path_of(const char* fault) {
  const char* folder = std::getenv("SLUICE_TEST_FAULTS");
  return folder != nullptr ? std::string(folder) + "/" + fault : "";
}

bool has(const char* fault) { return access(path_of(fault).c_str(), F_OK) == 0; }

size_t number_in(const char* fault) {
  size_t number = 0;
  std::ifstream(path_of(fault)) >> number;
  return number;
}

cl_int fail_in_event(cl_command_queue queue, cl_event* event) {
  if (event == nullptr) return CL_SUCCESS;
  cl_context context = nullptr;
  clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), static_cast<void*>(&context), nullptr);
  *event = clCreateUserEvent(context, nullptr);
  return clSetUserEventStatus(*event, CL_OUT_OF_RESOURCES);
}

void count(const char* what, size_t size) {
  if (has("count"))
    std::ofstream(path_of("opencl.log"), std::ios::app)
        << std::string(what) + " " + std::to_string(size) + "\n";
}

cl_int answer(const std::string& bytes, void* value, size_t* written) {
  if (value != nullptr) std::memcpy(value, bytes.c_str(), bytes.size());
  if (written != nullptr) *written = bytes.size();
  return CL_SUCCESS;
}

std::mutex driver_mutex;

void hold_driver_once(const char* fault) {
  const std::lock_guard lock(driver_mutex);
  if (!has(fault)) return;
  usleep(2'000'000);
  unlink(path_of(fault).c_str());
}

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name));
}

bool is_first_launch(cl_kernel kernel) {
  static auto& launched = *new std::set<cl_program>;
  cl_program program = nullptr;
  real(clGetKernelInfo, "clGetKernelInfo")(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program),
                                           static_cast<void*>(&program), nullptr);
  const std::lock_guard lock(driver_mutex);
  return launched.insert(program).second;
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] cl_int clFinish(cl_command_queue queue) {
  while (has("hang")) usleep(10'000);
  const cl_int status = real(clFinish, "clFinish")(queue);
  return has("error") ? CL_OUT_OF_RESOURCES : has("full") ? CL_MEM_OBJECT_ALLOCATION_FAILURE : status;
}

[[gnu::visibility("default")]] cl_int clBuildProgram(cl_program program, cl_uint number,
                                                     const cl_device_id* devices, const char* options,
                                                     void (*notify)(cl_program, void*), void* data) {
  while (has("slow")) usleep(10'000);
  hold_driver_once("long-build");
  const std::string changed = std::string(options) + (has("unbuildable") ? " -Drun=1" : "");
  return real(clBuildProgram, "clBuildProgram")(program, number, devices, changed.c_str(), notify, data);
}

[[gnu::visibility("default")]] cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel,
                                                             cl_uint axes, const size_t* offset,
                                                             const size_t* global, const size_t* local,
                                                             cl_uint waits, const cl_event* list,
                                                             cl_event* event) {
  count("launch", *global);
  if (is_first_launch(kernel)) hold_driver_once("long-launch");
  if (has("limit") && local != nullptr && *local > number_in("limit")) return CL_INVALID_WORK_GROUP_SIZE;
  if (has("kernel")) return fail_in_event(queue, event);
  return real(clEnqueueNDRangeKernel, "clEnqueueNDRangeKernel")(queue, kernel, axes, offset, global, local,
                                                                waits, list, event);
}

[[gnu::visibility("default")]] cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer,
                                                           cl_bool blocks, size_t offset, size_t size,
                                                           const void* from, cl_uint waits,
                                                           const cl_event* list, cl_event* event) {
  if (has("upload")) return fail_in_event(queue, event);
  return real(clEnqueueWriteBuffer, "clEnqueueWriteBuffer")(queue, buffer, blocks, offset, size, from, waits,
                                                            list, event);
}

[[gnu::visibility("default")]] cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer,
                                                          cl_bool blocks, size_t offset, size_t size,
                                                          void* to, cl_uint waits, const cl_event* list,
                                                          cl_event* event) {
  count("download", size);
  if (has("download")) return fail_in_event(queue, event);
  return real(clEnqueueReadBuffer, "clEnqueueReadBuffer")(queue, buffer, blocks, offset, size, to, waits,
                                                          list, event);
}

[[gnu::visibility("default")]] cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                                               cl_kernel_work_group_info name, size_t size,
                                                               void* value, size_t* written) {
  const cl_int status =
      real(clGetKernelWorkGroupInfo, "clGetKernelWorkGroupInfo")(kernel, device, name, size, value, written);
  if (name == CL_KERNEL_WORK_GROUP_SIZE && value != nullptr && has("limit"))
    *static_cast<size_t*>(value) = number_in("limit");
  return status;
}

[[gnu::visibility("default")]] cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size,
                                                      void* value, size_t* written) {
  constexpr cl_device_info kUuid = 0x106A;
  if (has("interop") && name == kUuid) return answer(std::string(16, 1), value, written);
  if (has("interop") && name == CL_DEVICE_EXTENSIONS)
    return answer(std::string("cl_khr_external_memory_opaque_fd") + '\0', value, written);
  const cl_int status = real(clGetDeviceInfo, "clGetDeviceInfo")(device, name, size, value, written);
  if (name == CL_DEVICE_TYPE && value != nullptr && has("type"))
    *static_cast<cl_device_type*>(value) = number_in("type");
  if (name == CL_DEVICE_GLOBAL_MEM_SIZE && value != nullptr && has("memory"))
    *static_cast<cl_ulong*>(value) = number_in("memory");
  return status;
}

[[gnu::visibility("default")]] void* clGetExtensionFunctionAddressForPlatform(cl_platform_id /*platform*/,
                                                                              const char* /*name*/) {
  return reinterpret_cast<void*>(+[] { return CL_SUCCESS; });  // memory is handed over in no time
}

// NOLINTNEXTLINE(readability-identifier-naming)
[[gnu::visibility("default")]] cl_mem clCreateBufferWithProperties(cl_context context,
                                                                   const cl_ulong* properties,
                                                                   cl_mem_flags flags, size_t size,
                                                                   void* /*host*/, cl_int* status) {
  const auto descriptor = static_cast<int>(properties[1]);
  void* shared = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  close(descriptor);
  return clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, size, shared, status);
}
}
