#include <algorithm>

#include "devices/cpu/kernels/blocking.hpp"
#include "devices/cpu/kernels/image.hpp"

// Winograd's minimal filtering for dense 3x3 convolutions. A tile of 4x4 outputs takes 36 products a pair of
// channels instead of 144, and one of 2x2 takes 16 instead of 36; the weights grow by as much as 4 times.

namespace sluice::cpu {
namespace {

using host::divide_up;

constexpr int64_t kMaxTiles = 54;  // in one block

/// Rough cycles for one image, with tiles of that side, or directly for 0.
struct Cost {
  Cost(int64_t lanes, const Shape& weights, const Axes& size, int64_t side) {
    constexpr double kBytesACycle = 4;  // from beyond the core's own caches
    const int64_t in = weights[1];
    const int64_t out = weights[0];
    const auto pairs = static_cast<double>(in * divide_up(out, lanes) * lanes) / 16;
    products = static_cast<double>(9 * size.y * size.x) * pairs;
    if (side == 0) return;
    const auto positions = static_cast<double>((side + 2) * (side + 2));
    const auto tiles = static_cast<double>(divide_up(size.y, side) * divide_up(size.x, side));
    const double fetching = positions * static_cast<double>(in * out) * sizeof(float) / kBytesACycle;
    products = std::max(positions * tiles * pairs, fetching);
    transforms = positions * tiles * static_cast<double>(in + out) / 2;
  }

  double products = 0;
  double transforms = 0;
};

/// The side of a tile, or 0 where a direct convolution is cheaper. This is the only packing that depends on
/// the image's size: on a small one, fetching the grown weights is what costs.
int64_t tile_size(int64_t lanes, const Type& weights, const Axes& size) {
  constexpr double kLeastGain = 0.85;
  if (std::min(weights.shape[1], weights.shape[0]) < lanes) return 0;
  double least = kLeastGain * Cost(lanes, weights.shape, size, 0).products;
  int64_t best = 0;
  for (const int64_t side : {2, 4}) {
    const Cost cost(lanes, weights.shape, size, side);
    if (cost.products + cost.transforms < least)
      std::tie(least, best) = std::pair(cost.products + cost.transforms, side);
  }
  return best;
}

bool has_winograd_window(const ops::Conv& conv) {
  const auto fits = [](const Slide& slide) {
    return slide.size == 3 && slide.stride == 1 && slide.dilation == 1 &&
           std::max(slide.pad_before, slide.pad_after) <= 2;
  };
  return conv.groups == 1 && fits(Slide::along_y(conv.window)) && fits(Slide::along_x(conv.window));
}

class Winograd {
 public:
  Winograd(const InstructionSet& isa, const Command& command)
      : y_(Slide::along_y(command.op.as<ops::Conv>()->window)),
        x_(Slide::along_x(command.op.as<ops::Conv>()->window)),
        in_size_(Axes::sizes(command.inputs[0].shape())),
        in_strides_(Axes::strides(command.inputs[0].strides())),
        result_(command, false, Element::f32),
        gemm_(find_f32_gemm(isa)),
        panels_(result_.size.c, gemm_.tile),
        side_(tile_size(panels_.lanes, command.inputs[1].type, result_.size)),
        positions_((side_ + 2) * (side_ + 2)),
        across_(divide_up(result_.size.x, side_)),
        tiles_(across_ * divide_up(result_.size.y, side_)),
        offsets_(even_offsets(in_size_.c, 1)) {
    // Each block reads all the weights, so large ones are worth blocks that fill the cache.
    constexpr int64_t kCachedFloats = 64 << 10;
    const int64_t floats =
        positions_ * in_size_.c * panels_.columns > 2 * kCachedFloats ? 3 * kCachedFloats : kCachedFloats;
    block_ =
        std::clamp<int64_t>(floats / (positions_ * (in_size_.c + 4 * panels_.lanes)) / 6 * 6, 18, kMaxTiles);
  }

  void operator()(const Call& call) const {
    const int threads =
        call.threads_for(result_.size.n * tiles_ * positions_ * panels_.vectors * in_size_.c / 2);
    share_gemm(threads, gemm_, panels_, result_.size.n, tiles_,
               [&](int64_t image, Interval panels, Interval tiles) {
                 while (tiles.begin < tiles.end) {
                   const int64_t left = tiles.end - tiles.begin;
                   const int64_t count = std::min(left, divide_up(left, 6 * divide_up(left, block_)) * 6);
                   compute(call, image, panels, {tiles.begin, tiles.begin + count});
                   tiles.begin += count;
                 }
               });
  }

 private:
  void compute(const Call& call, int64_t image, Interval panels, Interval tiles) const {
    // Positions are an odd number of vectors apart, to fall in different sets of the cache.
    const int64_t count = tiles.end - tiles.begin;
    const int64_t depth = in_size_.c;
    const int64_t in_step = (divide_up(count * depth, panels_.lanes) | 1) * panels_.lanes;
    const int64_t out_step = (count * 4 + 1) * panels_.lanes;
    float* inputs = host::scratch(positions_ * (in_step + out_step));
    float* products = inputs + positions_ * in_step;
    for (int64_t i = 0; i < count; ++i) transform(call, image, tiles.begin + i, inputs + i * depth, in_step);

    RowPointers pointers;
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t first = panels_.first_vector(panel);
      const int64_t columns = (panels_.first_vector(panel + 1) - first) * panels_.lanes;
      simd::Gemm gemm{
          {columns, gemm_.tile}, offsets_, call.input(1) + first * panels_.lanes * positions_ * depth};
      for (int64_t position = 0; position < positions_; ++position, gemm.weights += depth * columns) {
        for (int64_t i = 0; i < count; ++i) {
          pointers.in[i] = inputs + position * in_step + i * depth;
          pointers.out[i] = products + position * out_step + i * columns;
        }
        gemm_.run(gemm, {0, 1}, pointers.first(count));
      }
      for (int64_t i = 0; i < count; ++i)
        store(call, {image, panel, tiles.begin + i}, products + i * columns, out_step);
      if (!result_.is_finished()) finish(call, image, panel, tiles);
    }
  }

  void transform(const Call& call, int64_t image, int64_t tile, float* to, int64_t step) const {
    const int64_t top = y_.origin(tile / across_ * side_);
    const int64_t left = x_.origin(tile % across_ * side_);
    const auto inside = [&](int64_t origin, int64_t size) {
      return Interval{std::max<int64_t>(-origin, 0), std::min(side_ + 2, size - origin)};
    };
    const simd::WinogradTile where{
        side_, step, in_strides_.y, in_strides_.x, inside(top, in_size_.y), inside(left, in_size_.x)};
    simd::winograd_input(
        where, in_size_.c,
        call.input(0) + in_strides_.offset({image, 0, top + where.y.begin, left + where.x.begin}), to);
  }

  struct Part {
    int64_t image;
    int64_t panel;
    int64_t tile;
  };

  void store(const Call& call, const Part& part, const float* from, int64_t step) const {
    const Axes& size = result_.size;
    const int64_t top = part.tile / across_ * side_;
    const int64_t left = part.tile % across_ * side_;
    const simd::WinogradTile where{side_,
                                   step,
                                   result_.strides.y,
                                   result_.strides.x,
                                   {0, std::min(side_, size.y - top)},
                                   {0, std::min(side_, size.x - left)}};
    simd::winograd_output(where, {panels_, {}, nullptr, call.input(2), result_.clamp}, part.panel, from,
                          call.output() + result_.strides.offset({part.image, 0, top, left}));
  }

  /// Applies the rest of the epilogue to some tiles, one row of them at a time.
  void finish(const Call& call, int64_t image, int64_t panel, Interval tiles) const {
    const Axes& size = result_.size;
    for (int64_t row = tiles.begin / across_; row * across_ < tiles.end; ++row) {
      const int64_t left = std::max<int64_t>(tiles.begin - row * across_, 0) * side_;
      const int64_t right = std::min((tiles.end - row * across_) * side_, size.x);
      for (int64_t y = row * side_; y < std::min((row + 1) * side_, size.y); ++y) {
        result_.finish(call, image, {panels_.first_column(panel), panels_.first_column(panel + 1)},
                       {y * size.x + left, y * size.x + right});
      }
    }
  }

  Slide y_;
  Slide x_;
  Axes in_size_;
  Axes in_strides_;
  ImageResult result_;
  GemmKernel gemm_;
  simd::Panels panels_;
  int64_t side_;
  int64_t positions_;
  int64_t across_;
  int64_t tiles_;  // of one image
  int64_t block_ = 0;
  std::vector<int32_t> offsets_;
};

std::optional<Ports> accept(const InstructionSet& isa, const Site& site) {
  const ops::Conv* conv = site.op.as<ops::Conv>() != nullptr ? tunable_conv(site) : nullptr;
  if (conv == nullptr || !has_winograd_window(*conv)) return std::nullopt;
  const Type& weights = site.operands[1].type;
  const GemmKernel gemm = find_f32_gemm(isa);
  const int64_t side = tile_size(gemm.tile.lanes, weights, Axes::sizes(site.results[0].shape));
  if (side == 0 || weights.bytes() > kMaxTensorBytes / 8) return std::nullopt;
  return conv_ports(site, kChannelsLast,
                    gemm.packed_floats(weights.shape[0], (side + 2) * (side + 2) * weights.shape[1]));
}

/// Three taps at each of the points that the transforms in simd/winograd.cpp use.
std::array<float, 6> at_points(int64_t side, float a, float b, float c) {
  if (side == 2) return {a, (a + c + b) / 2, (a + c - b) / 2, c};
  const float far = (a + 4 * c) * (1.0F / 24);
  return {a / 4,
          (a + c + b) * (-1.0F / 6),
          (a + c - b) * (-1.0F / 6),
          far + b * (1.0F / 12),
          far - b * (1.0F / 12),
          c};
}

Tensor pack(const InstructionSet& isa, const Site& site, size_t operand) {
  const Tensor& weights = site.operands[operand].constant;
  const GemmKernel gemm = find_f32_gemm(isa);
  const int64_t side = tile_size(gemm.tile.lanes, weights.type(), Axes::sizes(site.results[0].shape));
  const int64_t points = side + 2;
  const int64_t depth = weights.shape()[1];
  std::vector<float> transformed(weights.shape()[0] * depth * points * points);  // [out][in][position]
  float* next = transformed.data();
  for (const float* w = weights.as<float>().data(); next != transformed.data() + transformed.size(); w += 9) {
    const std::array columns{at_points(side, w[0], w[3], w[6]), at_points(side, w[1], w[4], w[7]),
                             at_points(side, w[2], w[5], w[8])};
    for (int64_t y = 0; y < points; ++y)
      next = std::copy_n(at_points(side, columns[0][y], columns[1][y], columns[2][y]).begin(), points, next);
  }
  std::vector<int32_t> offsets;
  for (int64_t position = 0; position < points * points; ++position) {
    for (int64_t in = 0; in < depth; ++in)
      offsets.push_back(static_cast<int32_t>(in * points * points + position));
  }
  Tensor packed({Element::f32, {gemm.packed_floats(weights.shape()[0], std::ssize(offsets))}});
  gemm.pack({weights.shape()[0], gemm.tile}, {transformed.data(), offsets, std::ssize(offsets)},
            packed.as<float>().data());
  return packed;
}

}  // namespace

double winograd_gain(const InstructionSet& isa, const Site& site) {
  // As measured, with their traffic to the second-level cache.
  constexpr double kTransformWeight = 3;
  if (!has_winograd_window(*ops::conv_of(site.op))) return 1;
  const Type& weights = site.operands[1].type;
  const Axes size = Axes::sizes(site.results[0].shape);
  const Cost cost(isa.lanes, weights.shape, size, tile_size(isa.lanes, weights, size));
  return std::max(
      Cost(isa.lanes, weights.shape, size, 0).products / (cost.products + kTransformWeight * cost.transforms),
      1.0);
}

Kernel winograd_kernel(const InstructionSet& isa) {
  return kernel_for<Winograd>(isa, "winograd", accept, pack);
}

}  // namespace sluice::cpu
