#include "devices/opencl/frame_transfer.hpp"

#include <cstring>

#include "core/frame/frame_buffer.hpp"

namespace sluice::opencl {
namespace {

const Frame* on_same_gpu(const Frame& frame, const Adapter& adapter) {
  if (frame.buffer == nullptr || frame.buffer->kind() != cuda::kKind || !adapter.uuid) return nullptr;
  const Frame* placed = frame.buffer->in_place();
  return placed != nullptr && cuda::device_holding(placed->components[0].data) == adapter.uuid ? placed
                                                                                               : nullptr;
}

/// Leaves room to grow, as crops and batches do.
size_t roomy(size_t bytes) { return bytes + bytes / 2; }

}  // namespace

FrameLayout FrameTransfer::lay_out(const ops::Sample& sample, std::span<const Sampling> frames,
                                   const Adapter& adapter, bool imports) {
  std::vector<PlacedPicture> pictures;
  for (const Sampling& picture : frames) {
    const Frame* placed = imports ? on_same_gpu(picture.frame, adapter) : nullptr;
    pictures.push_back({placed != nullptr ? picture : mapped(picture), placed != nullptr});
    if (placed != nullptr) pictures.back().sampling.frame = *placed;
  }
  return lay_out_frames(sample, pictures);
}

bool FrameTransfer::has_room_for(const FrameLayout& layout) const {
  return staging_ && staging_->bytes >= layout.host_bytes && room_ >= layout.bytes &&
         (interop_ || layout.on_device.empty());
}

bool FrameTransfer::make_room(const FrameLayout& layout, const Context& context,
                              const cl::CommandQueue& queue) {
  if (!staging_ || staging_->bytes < layout.host_bytes)
    staging_.emplace(context, queue, roomy(layout.host_bytes));
  if (has_room_for(layout)) return true;
  const size_t room = std::max(std::exchange(room_, 0), roomy(layout.bytes));
  interop_.reset();
  plain_ = {};
  if (layout.on_device.empty()) {
    plain_ = context.allocate(room, "its frames", CL_MEM_READ_ONLY);
  } else {
    try {
      interop_.emplace(context, layout.on_device.front().from, room);
    } catch (const Error&) {
      return false;
    }
  }
  room_ = room;
  return true;
}

void FrameTransfer::stage(const FrameLayout& layout) const {
  std::byte* const staging = staging_.value().data();
  std::ranges::copy(layout.head, staging);
  for (const PlaneCopy& plane : layout.on_host) {
    for (size_t row = 0; row < plane.rows; ++row) {
      std::memcpy(staging + plane.to + row * plane.to_stride,
                  plane.from + static_cast<ptrdiff_t>(row) * plane.from_stride, plane.row_bytes);
    }
  }
}

bool FrameTransfer::begin(const FrameLayout& layout, const cl::CommandQueue& queue, Events& events) const {
  std::vector<cuda::Rows> copies;
  for (const PlaneCopy& plane : layout.on_device) {
    copies.push_back({plane.from, static_cast<size_t>(plane.from_stride),
                      interop_.value().cuda_address() + plane.to, plane.to_stride, plane.row_bytes,
                      plane.rows});
  }
  try {
    cuda::copy(copies);
  } catch (const Error&) {
    return false;
  }
  if (interop_) interop_->acquire(queue);
  queue.enqueueWriteBuffer(buffer(), CL_FALSE, 0, layout.host_bytes, staging_.value().data(), nullptr,
                           events.add("an upload"));
  return true;
}

void FrameTransfer::end(const cl::CommandQueue& queue) const {
  if (interop_) interop_->release(queue);
}

}  // namespace sluice::opencl
