#include "devices/opencl/opencl_device.hpp"

#include <algorithm>

#include "core/base/archive.hpp"
#include "core/base/environment.hpp"
#include "core/base/text.hpp"
#include "core/runtime/compile_cache.hpp"
#include "devices/opencl/build_helpers.hpp"
#include "devices/opencl/cuda_interop.hpp"
#include "devices/opencl/device_buffer.hpp"
#include "devices/opencl/instance.hpp"
#include "devices/opencl/target.hpp"

namespace sluice::opencl {
namespace {

bool is_cpu(const cl::Device& device) { return (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_CPU) != 0; }

/// A simulator claims every type. An accelerator may be an FPGA, which takes hours to build a kernel.
bool is_gpu(const cl::Device& device) {
  return (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0 && !is_cpu(device);
}

Device::Traits abilities_of(const Adapter& adapter) {
  // Several requests of several models must fit beside the decoders' frames.
  constexpr uint64_t kShareOfMemory = 32;
  const bool gpu = adapter.hardware.traits.gpu;
  return {.automatic = is_gpu(adapter.device),
          .slow_to_load = gpu,
          .imports_frames = true,
          .batch_sizes = gpu ? std::vector{4, 16, 64} : std::vector<int>(),
          .batch_bytes = adapter.device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>() / kShareOfMemory};
}

class OpenClDevice final : public Device {
 public:
  OpenClDevice(size_t index, Adapter adapter, std::string summary, std::shared_ptr<Device> fallback)
      : Device(abilities_of(adapter)),
        name_(index == 0 ? "opencl" : fmt::format("opencl:{}", index)),
        summary_(std::move(summary)),
        provider_(std::make_shared<ContextProvider>(std::move(adapter))),
        fallback_(std::move(fallback)),
        target_(make_target(provider_->adapter.hardware.traits, fallback_->target())) {}

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::string summary() const override { return summary_; }
  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] int concurrency() const override { return provider_->adapter.hardware.traits.requests; }
  [[nodiscard]] std::shared_ptr<Device> fallback_device() const override { return fallback_; }
  [[nodiscard]] std::unique_ptr<LoadedProgram> load(const Program& program) const override {
    return load_program(program, provider_);
  }
  [[nodiscard]] Tensor import(Tensor tensor) const override {
    // OpenCL has no empty buffers.
    return tensor.count() == 0 ? tensor
                               : Tensor::in_buffer(tensor.type(), std::make_shared<DeviceBuffer>(tensor));
  }

 private:
  std::string name_;
  std::string summary_;
  std::shared_ptr<ContextProvider> provider_;
  std::shared_ptr<Device> fallback_;
  Target target_;
};

/// Kernels need OpenCL C 1.2, 64-bit integers, and the host's byte order.
bool is_usable(const cl::Device& device) {
  const bool has_longs = device.getInfo<CL_DEVICE_PROFILE>() == "FULL_PROFILE" ||
                         device.getInfo<CL_DEVICE_EXTENSIONS>().find("cles_khr_int64") != std::string::npos;
  return device.getInfo<CL_DEVICE_AVAILABLE>() != CL_FALSE &&
         device.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() != CL_FALSE &&
         device.getInfo<CL_DEVICE_ENDIAN_LITTLE>() != CL_FALSE && has_longs &&
         device.getInfo<CL_DEVICE_OPENCL_C_VERSION>() >= "OpenCL C 1.2";
}

std::vector<cl::Device> usable_devices() {
  helpers_environment();
  cl_uint count = 0;
  require(clGetPlatformIDs(0, nullptr, &count) == CL_SUCCESS && count > 0,
          "no OpenCL driver is installed (drivers are listed in /etc/OpenCL/vendors)");
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> usable;
  std::vector<std::string> drivers;
  for (const cl::Platform& platform : platforms) {
    drivers.push_back(platform.getInfo<CL_PLATFORM_NAME>());
    try {
      std::vector<cl::Device> devices;
      platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
      std::ranges::copy_if(devices, std::back_inserter(usable), is_usable);
    } catch (const cl::Error&) {  // NOLINT(bugprone-empty-catch): the other drivers may work
    }
  }
  require(!usable.empty(), "no OpenCL driver ({}) has a working device with OpenCL C 1.2", joined(drivers));
  // GPUs with memory of their own, integrated ones, other hardware, then drivers for the CPU; the larger
  // first.
  std::ranges::stable_sort(usable, std::greater(), [](const cl::Device& device) {
    return std::tuple(is_gpu(device), !is_cpu(device),
                      device.getInfo<CL_DEVICE_HOST_UNIFIED_MEMORY>() == CL_FALSE,
                      uint64_t{device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>()} *
                          device.getInfo<CL_DEVICE_MAX_CLOCK_FREQUENCY>());
  });
  return usable;
}

bool has_nvidia_driver(const cl::Device& device) {
  return device.getInfo<CL_DEVICE_EXTENSIONS>().find("cl_nv_device_attribute_query") != std::string::npos;
}

const Traits& row_of(const cl::Device& device) {
  if (const std::string forced = environment("SLUICE_OPENCL_TRAITS"); !forced.empty())
    return traits_named(forced);
  // Their major compute capabilities.
  constexpr cl_uint kAmpere = 8;
  constexpr cl_uint kHopper = 9;
  cl_uint generation = 0;
  if (has_nvidia_driver(device)) device.getInfo(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, &generation);
  if (generation == kHopper) return traits_named("hopper");
  return traits_named(is_cpu(device) ? "cpu" : generation >= kAmpere ? "nvidia" : "gpu");
}

Traits traits_of(const cl::Device& device) {
  constexpr size_t kLargestBlock = 1024;
  Traits traits = row_of(device);
  if (const std::optional<size_t> block = number_from("SLUICE_OPENCL_BLOCK")) {
    require(*block % 4 == 0 && *block <= kLargestBlock,
            "SLUICE_OPENCL_BLOCK is {}: use 0, or a multiple of 4 up to {}", *block, kLargestBlock);
    traits.channel_block = static_cast<int64_t>(*block);
  }
  return traits;
}

Adapter adapter_of(const cl::Device& device) {
  return {device,
          {traits_of(device), device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>(),
           static_cast<int64_t>(device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>()),
           static_cast<int64_t>(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>())},
          fmt::format("{}\n{}\n{}\n", device.getInfo<CL_DEVICE_NAME>(), device.getInfo<CL_DEVICE_VERSION>(),
                      device.getInfo<CL_DRIVER_VERSION>()),
          device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>(),
          (device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
          has_nvidia_driver(device),
          cl::Platform(device.getInfo<CL_DEVICE_PLATFORM>()).getInfo<CL_PLATFORM_NAME>() ==
              "Portable Computing Language",
          uuid_for_interop(device)};
}

}  // namespace

std::vector<std::shared_ptr<Device>> find_devices(const std::shared_ptr<Device>& fallback) {
  return translate_errors([&] {
    std::vector<std::shared_ptr<Device>> found;
    for (const cl::Device& device : usable_devices()) {
      Adapter adapter = adapter_of(device);
      std::string summary =
          fmt::format("{}, {} compute units, {} MB, driver {}, {} kernels", device.getInfo<CL_DEVICE_NAME>(),
                      adapter.hardware.compute_units, device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>() >> 20U,
                      device.getInfo<CL_DRIVER_VERSION>(), adapter.hardware.traits.name);
      found.push_back(
          std::make_shared<OpenClDevice>(found.size(), std::move(adapter), std::move(summary), fallback));
    }
    return found;
  });
}

void build_kernels(std::string_view input) {
  const auto order = Reader(input).get<BuildOrder>();
  require(order.fingerprint == fingerprint_of("devices/opencl"),
          "the kernels are from another build of Sluice");
  translate_errors([&] {
    for (const cl::Device& device : usable_devices()) {
      const Adapter adapter = adapter_of(device);
      if (adapter.identity != order.identity) continue;
      Context context(adapter);
      for (const auto& [source, exact_division, resident] : order.kernels) {
        const Launch launch{
            .source = source, .exact_division = exact_division, .resident_on_hopper = resident};
        context.programs.build_alone(launch);
        context.programs.build_alone(launch);  // from the binary, whose machine code the driver caches
      }
      return;
    }
    fail("the kernels are for a device that is not here");
  });
}

}  // namespace sluice::opencl
