// Counts what goes to an OpenCL device, by standing between this program and the driver.

#include <dlfcn.h>

#include <CL/opencl.hpp>
#include <atomic>

#include "core/compiler/compile.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/executable.hpp"
#include "devices/registry.hpp"
#include "tests/support/net.hpp"

namespace {
std::atomic<size_t> uploaded_bytes = 0;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                            const void* from, cl_uint waits, const cl_event* list, cl_event* event) {
  uploaded_bytes += size;
  const auto real =
      reinterpret_cast<decltype(&clEnqueueWriteBuffer)>(dlsym(RTLD_NEXT, "clEnqueueWriteBuffer"));
  return real(queue, buffer, blocks, offset, size, from, waits, list, event);
}

namespace sluice::test {
namespace {

TEST(OpenCl, ProgramsThatShareWeightsUploadThemOnce) {
  constexpr int64_t kWidth = 64;
  const std::shared_ptr<Device> device = open_device("opencl");
  const auto load = [&](int64_t rows) {
    Net net;
    const ValueId weights = net.weights({kWidth, kWidth});
    net.output(net.add(ops::MatMul{}, {net.input({rows, kWidth}), weights}));
    uploaded_bytes = 0;
    return std::make_shared<const Executable>(write_blob(compile(net, device->target())), device);
  };
  const auto first = load(4);
  EXPECT_GE(uploaded_bytes, kWidth * kWidth * sizeof(float));
  const auto second = load(32);
  EXPECT_EQ(uploaded_bytes, 0U);
}

}  // namespace
}  // namespace sluice::test
