#include "elements/base/cuda_memory.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <vector>

#include "devices/cuda/memory.hpp"

namespace sluice::gst {
namespace {

/// How GstCudaMemory begins.
struct CudaMemory {
  GstMemory memory;
  GObject* context;
};

}  // namespace

bool is_in_cuda_memory(GstBuffer* buffer) {
  return gst_buffer_n_memory(buffer) == 1 &&
         gst_memory_is_type(gst_buffer_peek_memory(buffer, 0), "gst.cuda.memory") != FALSE;
}

void await_cuda_writes(GstBuffer* buffer) {
  using Sync = void(GstMemory*);
  static auto* const sync = [] {
    void* library = dlopen("libgstcuda-1.0.so.0", RTLD_NOW | RTLD_NOLOAD);
    return library != nullptr ? reinterpret_cast<Sync*>(dlsym(library, "gst_cuda_memory_sync")) : nullptr;
  }();
  if (sync != nullptr) sync(gst_buffer_peek_memory(buffer, 0));
}

Frame RowDownload::fetch(GstBuffer* buffer, const Frame& in_place, size_t component, int period,
                         std::span<const int> offsets) {
  const Component& plane = in_place.components.at(component);
  const size_t row_bytes = static_cast<size_t>(in_place.width - 1) * plane.pixel_stride + plane.word_bytes;
  GObject* context = reinterpret_cast<CudaMemory*>(gst_buffer_peek_memory(buffer, 0))->context;
  if (context != context_.get() || bytes_ < row_bytes * in_place.height) {
    pinned_.reset();
    bytes_ = 0;
    context_.reset(static_cast<GObject*>(g_object_ref(context)));
    pinned_ = cuda::allocate_pinned(plane.data, row_bytes * in_place.height);
    bytes_ = row_bytes * in_place.height;
  }
  // Rows at even steps are one copy.
  const auto count = static_cast<int>(offsets.size());
  if (count > 1 && period % count == 0 &&
      std::ranges::all_of(offsets, [&](int offset) { return offset % (period / count) == 0; })) {
    period /= count;
    offsets = offsets.first(1);
  }
  std::vector<cuda::Rows> copies;
  for (const int offset : offsets) {
    copies.push_back({plane.data + offset * plane.row_stride, static_cast<size_t>(period * plane.row_stride),
                      pinned_.get() + offset * row_bytes, period * row_bytes, row_bytes,
                      static_cast<size_t>(in_place.height / period)});
  }
  cuda::copy(copies);
  Frame frame = in_place;
  frame.components = {};
  frame.components[component] = plane;
  frame.components[component].data = reinterpret_cast<const uint8_t*>(pinned_.get());
  frame.components[component].row_stride = static_cast<ptrdiff_t>(row_bytes);
  return frame;
}

}  // namespace sluice::gst
