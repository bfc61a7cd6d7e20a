// Preloaded, makes an OpenCL driver misbehave for as long as a file exists in the folder that
// SLUICE_TEST_FAULTS names: `hang`, `error`, `full` or `unbuildable`.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

namespace {

bool has(const char* fault) {
  const char* folder = std::getenv("SLUICE_TEST_FAULTS");
  return folder != nullptr && access((std::string(folder) + "/" + fault).c_str(), F_OK) == 0;
}

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name));
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] cl_int clFinish(cl_command_queue queue) {
  while (has("hang")) usleep(10'000);
  const cl_int status = real(clFinish, "clFinish")(queue);
  return has("error") ? CL_OUT_OF_RESOURCES : has("full") ? CL_MEM_OBJECT_ALLOCATION_FAILURE : status;
}

[[gnu::visibility("default")]] cl_int clBuildProgram(cl_program program, cl_uint count,
                                                     const cl_device_id* devices, const char* options,
                                                     void (*notify)(cl_program, void*), void* data) {
  const std::string changed = std::string(options) + (has("unbuildable") ? " -Drun=1" : "");
  return real(clBuildProgram, "clBuildProgram")(program, count, devices, changed.c_str(), notify, data);
}
}
