#include "devices/cuda/driver.hpp"

#include <dlfcn.h>

#include "core/base/error.hpp"

namespace sluice::cuda {
namespace {

Driver load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  require(library != nullptr, "CUDA's driver, libcuda.so.1, cannot be loaded");
  const auto find = [&]<class Function>(Function*& function, const char* name, bool needed = true) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    require(function != nullptr || !needed, "CUDA's driver is too old: it lacks {}", name);
  };
  Driver driver{};
  find(driver.get_error_string, "cuGetErrorString");
  find(driver.device_get_uuid, "cuDeviceGetUuid");
  find(driver.pointer_get_attribute, "cuPointerGetAttribute");
  find(driver.ctx_push_current, "cuCtxPushCurrent_v2");
  find(driver.ctx_pop_current, "cuCtxPopCurrent_v2");
  find(driver.ctx_get_flags, "cuCtxGetFlags");
  find(driver.ctx_set_flags, "cuCtxSetFlags", false);
  find(driver.memcpy_2d_async, "cuMemcpy2DAsync_v2");
  find(driver.event_create, "cuEventCreate");
  find(driver.event_record, "cuEventRecord");
  find(driver.event_synchronize, "cuEventSynchronize");
  find(driver.event_destroy, "cuEventDestroy_v2");
  find(driver.mem_alloc_host, "cuMemAllocHost_v2");
  find(driver.mem_free_host, "cuMemFreeHost");
  find(driver.mem_get_allocation_granularity, "cuMemGetAllocationGranularity");
  find(driver.mem_create, "cuMemCreate");
  find(driver.mem_release, "cuMemRelease");
  find(driver.mem_address_reserve, "cuMemAddressReserve");
  find(driver.mem_address_free, "cuMemAddressFree");
  find(driver.mem_map, "cuMemMap");
  find(driver.mem_unmap, "cuMemUnmap");
  find(driver.mem_set_access, "cuMemSetAccess");
  find(driver.mem_export_to_shareable_handle, "cuMemExportToShareableHandle");
  return driver;
}

}  // namespace

const Driver& Driver::get() {
  static const Driver driver = load();
  return driver;
}

void Driver::check(Result result, const char* call) const {
  if (result == 0) return;
  const char* text = nullptr;
  get_error_string(result, &text);
  fail("CUDA: {} ({} gave {})", text != nullptr ? text : "the driver failed", call, result);
}

}  // namespace sluice::cuda
