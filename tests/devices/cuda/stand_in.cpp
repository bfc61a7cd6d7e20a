// A libcuda.so.1 with no GPU behind it, enough for GStreamer's CUDA memory and for Sluice. Its device
// addresses cannot be read by the host, calls fail without a context, and it declares the API's structs
// itself.
//
// In the folder that SLUICE_TEST_FAULTS names, it obeys these files:
//   cuda-full         memory to share cannot be allocated
//   cuda-elsewhere    its device is not the one that faulty_opencl.cpp says it can share with
// and writes a line to cuda.log for each context, allocation and download.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace {

enum Result : uint8_t {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kInvalidContext = 201,
  kNotSupported = 255
};
constexpr int kHost = 1;

struct Copy2D {
  size_t from_x, from_y;
  int from_type;
  const char* from_host;
  const char* from_device;
  void* from_array;
  size_t from_pitch;
  size_t to_x, to_y;
  int to_type;
  char* to_host;
  char* to_device;
  void* to_array;
  size_t to_pitch;
  size_t bytes, rows;
};

struct Block {
  char* contents;
  size_t size;
  void* context;
};

std::mutex mutex;
thread_local std::vector<void*> contexts;

std::map<const char*, Block>& blocks() {
  static auto& all = *new std::map<const char*, Block>;
  return all;
}

std::string path_of(const char* name) {
  const char* folder = std::getenv("SLUICE_TEST_FAULTS");
  return folder != nullptr ? std::string(folder) + "/" + name : "";
}

bool has(const char* fault) { return access(path_of(fault).c_str(), F_OK) == 0; }

void log(const char* what, size_t bytes = 0) {
  std::ofstream(path_of("cuda.log"), std::ios::app) << std::string(what) + " " + std::to_string(bytes) + "\n";
}

char* reserve(size_t size) {
  return static_cast<char*>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void add_block(const char* address, size_t size, int descriptor, void* context) {
  const int flags = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  const std::scoped_lock lock(mutex);
  blocks()[address] = {static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, descriptor, 0)),
                       size, context};
}

size_t remove_block(const char* address) {
  const std::scoped_lock lock(mutex);
  const Block block = blocks().extract(address).mapped();
  munmap(block.contents, block.size);
  return block.size;
}

/// The rest of the block from that address on; without contents if it is in none.
Block find(const char* address) {
  const std::scoped_lock lock(mutex);
  auto found = blocks().upper_bound(address);
  if (found == blocks().begin()) return {};
  const auto& [start, block] = *--found;
  const auto offset = static_cast<size_t>(address - start);
  return offset < block.size ? Block{block.contents + offset, block.size - offset, block.context} : Block{};
}

}  // namespace

#define EXPORTED extern "C" [[gnu::visibility("default")]] int
#define SUCCEEDS(name) \
  EXPORTED name() { return kSuccess; }
#define IS_ABSENT(name) \
  EXPORTED name() { return kNotSupported; }

/// For the stand-in decoder, which writes frames as the GPU would.
extern "C" [[gnu::visibility("default")]] char* stand_in_contents(const char* address) {
  return find(address).contents;
}

// NOLINTBEGIN(readability-identifier-naming)
SUCCEEDS(cuInit)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuEventCreate)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuMemSetAccess)
SUCCEEDS(cuCtxDestroy_v2)
SUCCEEDS(cuCtxGetFlags)
SUCCEEDS(cuDeviceGet)
SUCCEEDS(cuDeviceGetName)
SUCCEEDS(cuDeviceCanAccessPeer)
IS_ABSENT(cuCtxEnablePeerAccess)
IS_ABSENT(cuCtxDisablePeerAccess)
IS_ABSENT(cuGraphicsMapResources)
IS_ABSENT(cuGraphicsUnmapResources)
IS_ABSENT(cuGraphicsUnregisterResource)
IS_ABSENT(cuGraphicsGLRegisterImage)
IS_ABSENT(cuGraphicsGLRegisterBuffer)
IS_ABSENT(cuGraphicsResourceSetMapFlags_v2)
IS_ABSENT(cuGraphicsSubResourceGetMappedArray)
IS_ABSENT(cuGraphicsResourceGetMappedPointer_v2)
IS_ABSENT(cuGLGetDevices_v2)
IS_ABSENT(cuMemAlloc_v2)
IS_ABSENT(cuStreamCreate)
IS_ABSENT(cuStreamDestroy)
IS_ABSENT(cuDriverGetVersion)
IS_ABSENT(cuModuleLoadData)
IS_ABSENT(cuModuleUnload)
IS_ABSENT(cuModuleGetFunction)
IS_ABSENT(cuTexObjectCreate)
IS_ABSENT(cuTexObjectDestroy)
IS_ABSENT(cuLaunchKernel)

EXPORTED cuGetErrorString(int result, const char** text) {
  *text = result == kOutOfMemory ? "out of memory" : "the stand-in refuses";
  return kSuccess;
}

EXPORTED cuGetErrorName(int result, const char** text) { return cuGetErrorString(result, text); }

EXPORTED cuDeviceGetCount(int* count) {
  *count = 1;
  return kSuccess;
}

EXPORTED cuDeviceGetAttribute(int* value, int /*attribute*/, int /*device*/) {
  *value = 8;
  return kSuccess;
}

EXPORTED cuDeviceGetUuid(char* uuid, int /*device*/) {
  std::memset(uuid, has("cuda-elsewhere") ? 2 : 1, 16);
  return kSuccess;
}

EXPORTED cuCtxCreate_v2(void** context, unsigned /*flags*/, int /*device*/) {
  log("context");
  contexts.push_back(*context = reserve(1));
  return kSuccess;
}

EXPORTED cuCtxSetFlags(unsigned flags) {
  log("flags", flags);
  return kSuccess;
}

EXPORTED cuCtxPushCurrent_v2(void* context) {
  contexts.push_back(context);
  return kSuccess;
}

EXPORTED cuCtxPopCurrent_v2(void** context) {
  if (contexts.empty()) return kInvalidContext;
  if (context != nullptr) *context = contexts.back();
  contexts.pop_back();
  return kSuccess;
}

EXPORTED cuMemAllocPitch_v2(char** address, size_t* pitch, size_t bytes, size_t rows, unsigned /*element*/) {
  if (contexts.empty()) return kInvalidContext;
  *pitch = (bytes + 511) / 512 * 512;
  log("allocation", *pitch * rows);
  *address = reserve(*pitch * rows);
  add_block(*address, *pitch * rows, -1, contexts.back());
  return kSuccess;
}

EXPORTED cuMemFree_v2(char* address) {
  munmap(address, remove_block(address));
  return kSuccess;
}

EXPORTED cuMemAllocHost_v2(void** memory, size_t size) {
  if (contexts.empty()) return kInvalidContext;
  *memory = new char[size]();
  return kSuccess;
}

EXPORTED cuMemFreeHost(const char* memory) {
  delete[] memory;
  return kSuccess;
}

EXPORTED cuPointerGetAttribute(void* value, int attribute, const char* address) {
  constexpr int kContext = 1;
  const Block block = find(address);
  if (block.contents == nullptr) return kInvalidValue;
  attribute == kContext ? void(*static_cast<void**>(value) = block.context)
                        : void(*static_cast<int*>(value) = 0);
  return kSuccess;
}

EXPORTED cuMemcpy2D_v2(const Copy2D* copy) {
  if (contexts.empty()) return kInvalidContext;
  const char* from = copy->from_type == kHost ? copy->from_host : copy->from_device;
  char* to = copy->to_type == kHost ? copy->to_host : copy->to_device;
  const Block source = find(from);
  const Block target = find(to);
  const auto overruns = [&](const Block& block, size_t pitch) {
    return pitch < copy->bytes ||
           (block.contents != nullptr && (copy->rows - 1) * pitch + copy->bytes > block.size);
  };
  if (overruns(source, copy->from_pitch) || overruns(target, copy->to_pitch)) return kInvalidValue;
  if (target.contents == nullptr) log("download", copy->bytes * copy->rows);
  for (size_t row = 0; row < copy->rows; ++row) {
    std::memcpy((target.contents != nullptr ? target.contents : to) + row * copy->to_pitch,
                (source.contents != nullptr ? source.contents : from) + row * copy->from_pitch, copy->bytes);
  }
  return kSuccess;
}

EXPORTED cuMemcpy2DAsync_v2(const Copy2D* copy, void* /*stream*/) { return cuMemcpy2D_v2(copy); }

EXPORTED cuMemGetAllocationGranularity(size_t* unit, const void* /*properties*/, int /*option*/) {
  *unit = 1 << 16;
  return kSuccess;
}

EXPORTED cuMemCreate(uint64_t* handle, size_t size, const void* /*properties*/, uint64_t /*flags*/) {
  if (has("cuda-full")) return kOutOfMemory;
  const int descriptor = memfd_create("cuda", MFD_CLOEXEC);
  *handle = static_cast<uint64_t>(descriptor);
  return ftruncate(descriptor, static_cast<off_t>(size)) == 0 ? kSuccess : kOutOfMemory;
}

EXPORTED cuMemRelease(uint64_t handle) { return close(static_cast<int>(handle)); }

EXPORTED cuMemExportToShareableHandle(int* descriptor, uint64_t handle, int /*type*/, uint64_t /*flags*/) {
  *descriptor = dup(static_cast<int>(handle));
  return kSuccess;
}

EXPORTED cuMemAddressReserve(char** address, size_t size, size_t /*alignment*/, char* /*wanted*/,
                             uint64_t /*flags*/) {
  *address = reserve(size);
  return kSuccess;
}

EXPORTED cuMemAddressFree(char* address, size_t size) { return munmap(address, size); }

EXPORTED cuMemMap(const char* address, size_t size, size_t /*offset*/, uint64_t handle, uint64_t /*flags*/) {
  add_block(address, size, static_cast<int>(handle), nullptr);
  return kSuccess;
}

EXPORTED cuMemUnmap(const char* address, size_t /*size*/) {
  remove_block(address);
  return kSuccess;
}
// NOLINTEND(readability-identifier-naming)
