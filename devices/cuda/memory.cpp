#include "devices/cuda/memory.hpp"

#include <algorithm>
#include <vector>

#include "core/base/error.hpp"

namespace sluice::cuda {
namespace {

template <class Value>
Value attribute_of(Address address, int attribute) {
  const Driver& driver = Driver::get();
  Value value{};
  driver.check(driver.pointer_get_attribute(static_cast<void*>(&value), attribute, address),
               "cuPointerGetAttribute");
  return value;
}

Handle context_of(Address address) { return attribute_of<Handle>(address, kPointerContext); }

/// Makes a context this thread's current one for a while.
class CurrentContext {
 public:
  explicit CurrentContext(Handle context) {
    driver_.check(driver_.ctx_push_current(context), "cuCtxPushCurrent");
  }
  ~CurrentContext() {
    Handle popped = nullptr;
    driver_.ctx_pop_current(&popped);
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;

 private:
  const Driver& driver_ = Driver::get();
};

/// In the current context.
void copy_and_wait(const std::vector<const Rows*>& copies) {
  // CU_STREAM_PER_THREAD waits for no decoder's stream.
  auto* const stream = reinterpret_cast<Handle>(2);  // NOLINT(performance-no-int-to-ptr)
  constexpr unsigned kSleepsAndHasNoTime = 1U | 2U;
  const Driver& driver = Driver::get();
  Handle event = nullptr;
  driver.check(driver.event_create(&event, kSleepsAndHasNoTime), "cuEventCreate");
  Result queued = 0;
  for (const Rows* rows : copies) {
    const Copy2D wanted{{.address = rows->from, .pitch = rows->from_stride},
                        {.address = rows->to, .pitch = rows->to_stride},
                        rows->bytes,
                        rows->count};
    if (queued == 0) queued = driver.memcpy_2d_async(&wanted, stream);
  }
  // Also after a failure, since the copies before it still use the caller's memory.
  Result waited = driver.event_record(event, stream);
  if (waited == 0) waited = driver.event_synchronize(event);
  driver.event_destroy(event);
  driver.check(queued, "cuMemcpy2DAsync");
  driver.check(waited, "cuEventSynchronize");
}

}  // namespace

std::optional<Uuid> device_holding(Address address) {
  try {
    Uuid uuid{};
    // Memory that was mapped by hand has no context in which to copy it.
    if (context_of(address) == nullptr) return std::nullopt;
    Driver::get().check(Driver::get().device_get_uuid(&uuid, attribute_of<int>(address, kPointerDevice)),
                        "cuDeviceGetUuid");
    return uuid;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void wait_without_spinning(Address address) {
  constexpr unsigned kScheduling = 7;
  constexpr unsigned kBlockingSync = 4;
  if (!device_holding(address)) return;
  const Driver& driver = Driver::get();
  const CurrentContext context(context_of(address));
  unsigned flags = 0;
  if (driver.ctx_set_flags != nullptr && driver.ctx_get_flags(&flags) == 0 && (flags & kScheduling) == 0)
    driver.ctx_set_flags(flags | kBlockingSync);
}

void copy(std::span<const Rows> copies) {
  std::vector<std::pair<Handle, std::vector<const Rows*>>> by_context;
  for (const Rows& rows : copies) {
    Handle context = context_of(rows.from);
    auto found = std::ranges::find(by_context, context, [](const auto& entry) { return entry.first; });
    if (found == by_context.end()) found = by_context.insert(found, {context, {}});
    found->second.push_back(&rows);
  }
  for (const auto& [context, own] : by_context) {
    const CurrentContext current(context);
    copy_and_wait(own);
  }
}

std::shared_ptr<std::byte> allocate_pinned(Address neighbour, size_t bytes) {
  const Driver& driver = Driver::get();
  Handle context = context_of(neighbour);
  const CurrentContext current(context);
  void* memory = nullptr;
  driver.check(driver.mem_alloc_host(&memory, bytes), "cuMemAllocHost");
  return {static_cast<std::byte*>(memory), [&driver, context](std::byte* data) mutable {
            if (driver.ctx_push_current(context) != 0) return;
            driver.mem_free_host(data);
            driver.ctx_pop_current(&context);
          }};
}

SharedMemory::SharedMemory(Address neighbour, size_t least_bytes) {
  const Driver& driver = Driver::get();
  const CurrentContext current(context_of(neighbour));
  const AllocationProperties properties{.location = {.device = attribute_of<int>(neighbour, kPointerDevice)}};
  size_t unit = 0;
  driver.check(driver.mem_get_allocation_granularity(&unit, &properties, 0), "cuMemGetAllocationGranularity");
  const size_t size = bytes_ = (least_bytes + unit - 1) / unit * unit;

  driver.check(driver.mem_create(&handle_, size, &properties, 0), "cuMemCreate");
  allocation_ = {nullptr, [&driver, handle = handle_](void* /*nothing*/) { driver.mem_release(handle); }};
  Address start = nullptr;
  driver.check(driver.mem_address_reserve(&start, size, 0, nullptr, 0), "cuMemAddressReserve");
  reservation_ = {nullptr,
                  [&driver, start, size](void* /*nothing*/) { driver.mem_address_free(start, size); }};
  driver.check(driver.mem_map(start, size, 0, handle_, 0), "cuMemMap");
  mapping_ = {static_cast<std::byte*>(const_cast<void*>(start)),
              [&driver, size](std::byte* mapped) { driver.mem_unmap(mapped, size); }};
  const Access access{properties.location};
  driver.check(driver.mem_set_access(start, size, &access, 1), "cuMemSetAccess");
}

int SharedMemory::export_descriptor() const {
  const Driver& driver = Driver::get();
  int descriptor = -1;
  driver.check(
      driver.mem_export_to_shareable_handle(&descriptor, handle_, AllocationProperties::kFileDescriptor, 0),
      "cuMemExportToShareableHandle");
  return descriptor;
}

}  // namespace sluice::cuda
