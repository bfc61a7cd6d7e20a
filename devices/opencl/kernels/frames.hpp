#pragma once

#include <span>
#include <vector>

#include "core/frame/frame.hpp"
#include "core/graph/ops/sample.hpp"

namespace sluice::opencl {

struct PlacedPicture {
  Sampling sampling;
  bool on_device = false;  ///< its components are addresses on the GPU
};

/// The part of a plane that is sampled, and where it goes.
struct PlaneCopy {
  const uint8_t* from = nullptr;
  ptrdiff_t from_stride = 0;
  size_t to = 0;
  size_t to_stride = 0;
  size_t row_bytes = 0;
  size_t rows = 0;
};

/// The buffer that sample.cl reads. Planes keep their own format.
struct FrameLayout {
  std::vector<std::byte> head;  ///< the pictures' geometry, which comes first
  std::vector<PlaneCopy> on_host;
  size_t host_bytes = 0;  ///< where those end
  std::vector<PlaneCopy> on_device;
  size_t bytes = 0;
  size_t imported = 0;  ///< the pictures that are on the device
};

FrameLayout lay_out_frames(const ops::Sample& sample, std::span<const PlacedPicture> pictures);

}  // namespace sluice::opencl
