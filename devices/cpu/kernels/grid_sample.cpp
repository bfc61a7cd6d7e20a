#include "core/graph/ops/warp.hpp"
#include "devices/cpu/kernels/image.hpp"
#include "devices/host/loop_nest.hpp"

// A bilinear GridSample of an image, channels last: the taps of some points are listed, and then mixed as
// those of a resize are.

namespace sluice::cpu {
namespace {

/// The two neighbours of a coordinate on one axis. One that lies outside has a negative position.
struct Neighbours {
  Neighbours(const ops::GridSample& op, float coordinate, int64_t size) {
    constexpr float kFar = 1e9;  // also stands for NaN
    const auto last = static_cast<float>(size - 1);
    const float margin = op.align_corners ? 0 : 0.5F;
    if (!op.in_elements) coordinate = (coordinate + 1) / 2 * (last + 2 * margin) - margin;
    float x = std::min(kFar, std::max(-kFar, coordinate));
    if (op.padding == ops::GridPadding::border) x = std::clamp(x, 0.0F, last);
    auto below = static_cast<int32_t>(x);
    below -= static_cast<float>(below) > x ? 1 : 0;
    const float fraction = x - static_cast<float>(below);
    positions = {below < size ? below : -1, below + 1 < size ? below + 1 : -1};
    weights = {1 - fraction, fraction};
  }

  std::array<int32_t, 2> positions{};
  std::array<float, 2> weights{};
};

class GridSampler {
 public:
  explicit GridSampler(const Command& command)
      : op_(command.op.as<ops::GridSample>()),
        in_size_(Axes::sizes(command.inputs[0].shape())),
        size_(Axes::sizes(command.outputs[0].shape())),
        in_strides_(Axes::strides(command.inputs[0].strides())),
        strides_(Axes::strides(command.outputs[0].strides())),
        grid_strides_(command.inputs[1].strides()) {}

  void operator()(const Call& call) const {
    const int64_t rows = size_.n * size_.y;
    host::parallel(call.threads_for(rows * size_.x * (30 + size_.c / 4)), rows,
                   [&](int64_t begin, int64_t end) {
                     simd::Taps taps;
                     taps.starts.resize(size_.x + 1);
                     taps.sources.resize(4 * size_.x);
                     taps.weights.resize(4 * size_.x);
                     for (int64_t row = begin; row < end; ++row) {
                       const Axes at{row / size_.y, 0, row % size_.y};
                       list_taps(call.input(1) + at.n * grid_strides_[0] + at.y * grid_strides_[1], taps);
                       simd::mix_rows({&taps, false, 1, 0, 1}, Element::f32,
                                      {call.output() + strides_.offset(at), strides_.x},
                                      {call.input(0) + at.n * in_strides_.n, 0}, {size_.x, size_.c});
                     }
                   });
  }

 private:
  void list_taps(const float* point, simd::Taps& taps) const {
    int32_t count = 0;
    for (int64_t i = 0; i < size_.x; ++i, point += grid_strides_[2]) {
      const Neighbours x(*op_, point[0], in_size_.x);
      const Neighbours y(*op_, point[grid_strides_[3]], in_size_.y);
#pragma GCC unroll 4
      for (int corner = 0; corner < 4; ++corner) {
        const int64_t down = y.positions[corner / 2];
        const int64_t across = x.positions[corner % 2];
        taps.sources[count] = static_cast<int32_t>(down * in_strides_.y + across * in_strides_.x);
        taps.weights[count] = y.weights[corner / 2] * x.weights[corner % 2];
        count += (down | across) >= 0 ? 1 : 0;
      }
      taps.starts[i + 1] = count;
    }
  }

  const ops::GridSample* op_;
  Axes in_size_;
  Axes size_;
  Axes in_strides_;
  Axes strides_;
  Ints grid_strides_;
};

std::optional<Ports> accept(const Site& site) {
  const auto* op = site.op.as<ops::GridSample>();
  if (op == nullptr || op->filter != ops::GridFilter::linear || op->padding == ops::GridPadding::reflection ||
      !is_plain_f32(site) || site.results[0].rank() != 4)
    return std::nullopt;
  return Ports{{kChannelsLast, Port{}}, {kChannelsLast}};
}

}  // namespace

const Kernel kGridSampleKernel{"grid-sample", accept,
                               [](const Command& command) -> Runner { return GridSampler(command); }};

}  // namespace sluice::cpu
